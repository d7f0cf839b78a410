/*
 * The launcher builds, supervises and removes boxes. It is a single-threaded process with capabilities in a
 * user namespace of its own, of which every box's is a child. It outlives its client just long enough to
 * clean up, so tearing down is never on a caller's path, and killing the client leaves nothing behind.
 */
#pragma once

#include <stdnoreturn.h>

#include "launcher/cgroup/cgroup.h"
#include "launcher/ids/identity.h"
#include "launcher/protocol/config.h"
#include "launcher/protocol/requests.h"

/* The launcher's state. The client fills in most of it before the fork. */
struct launcher {
	const struct launcher_config *config;
	struct identity identity;
	struct cgroups cgroups;
	int socket_fd;
	int state_fd;
	int low_fd;         /* a low number reserved for a child's socket; else a copy of @state_fd */
	int images_home_fd; /* the launcher opens it; -1 if it has no images */
	int tree_fds[MAX_HOST_MOUNTS]; /* -1 where the launcher is to clone the mount itself */
	struct launched_box *boxes;
};

/* Runs in the new process. It waits for one byte on its socket, which says that its ids are mapped. */
noreturn void launcher_main(struct launcher *launcher);
