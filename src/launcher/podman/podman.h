/*
 * Starting one container. Podman runs without root, in a user namespace that holds only the box's ids, and
 * keeps its records in memory of its own. So it needs no account and no subordinate ids, never waits for
 * another Podman's locks, and leaves nothing on the host.
 */
#pragma once

#include <stdnoreturn.h>

#include "launcher/ids/identity.h"
#include "launcher/protocol/config.h"
#include "launcher/storage/stage.h"

#define PODMAN_HOME STAGE "/podman"

/* Once Podman has exited, this file holds the pid of the container's first process, if it started one. */
#define PODMAN_PID_FILE PODMAN_HOME "/pid"

/*
 * Call in a box's mount namespace, with its root complete. Mounts the private folders that Podman works in.
 */
int podman_prepare(struct error *error);

/*
 * Call after podman_prepare, as Podman's user. Writes settings that override the host's defaults for
 * containers. With @decline_keyring, a container shares our session keyring, so something else must keep it
 * from the keys.
 */
int podman_write_settings(bool decline_keyring, struct error *error);

/*
 * Becomes `podman run`, which exits once the container has started. The guest gets @control_fd, and whatever
 * goes wrong is written to @log_fd.
 */
noreturn void podman_run(const struct podman_config *podman, const struct identity *identity, bool many_ids,
			 int control_fd, int log_fd);
