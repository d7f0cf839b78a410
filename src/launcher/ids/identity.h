/*
 * Who boxes are to the host. Boxes that an ordinary user starts run as that user. Those that root starts run
 * as an id that no account has, so no process in a box is ever the host's root.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "launcher/ids/id_range.h"
#include "launcher/protocol/config.h"

struct identity {
	uid_t uid;
	gid_t gid;
	bool started_by_root;
	struct id_range range;
};

/* An ordinary user's range takes two programs to map, so it is looked for only @for_images. */
struct identity identity_choose(bool for_images);

/* Call just after a step that needs a user namespace has failed. Names the likely cause and its remedy. */
int fail_user_namespace(struct error *error, const char *step);

/* Writes the id maps of the launcher's new user namespace, from outside it. */
int identity_map_launcher(const struct identity *identity, pid_t launcher, struct error *error);

/*
 * In the launcher: takes on the identity, less a range that could not be mapped, and keeps the capabilities
 * that it has in its own namespace.
 */
int identity_assume(struct identity *identity, struct error *error);

/*
 * In a box's new user namespace: maps @uid and @gid to the identity, and nothing else. @proc_fd is a writable
 * /proc.
 */
int identity_map_sandbox(const struct identity *identity, uid_t uid, gid_t gid, int proc_fd,
			 struct error *error);

/*
 * Returns a detached copy of a host mount, restricted as @mount says. Called by root, before the launcher
 * starts, the copy shows the owner's files as the box's own, and gives new files to that owner.
 */
int identity_clone_mount(const struct identity *identity, const struct host_mount *mount,
			 struct error *error);
