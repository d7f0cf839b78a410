/*
 * The podman init stands where a native box has its guest: it is the launcher's child, and PID 1 of the
 * namespace in which Podman, its monitor and the container all live. So when it dies they all do, and none
 * can be orphaned. Its process name is "sandlot-keeper".
 *
 * It forwards the host's requests to the guest, except those that return a descriptor, which gVisor cannot
 * send out. Its working directory is the root of what the launcher supervises.
 */
#pragma once

#include <signal.h>

#include "launcher/ids/identity.h"
#include "launcher/protocol/config.h"
#include "launcher/protocol/requests.h"

/*
 * Makes a podman init kill every process in its container but the guest. It stays pending until they are
 * dead.
 */
#define PODMAN_INIT_KILL_SIGNAL SIGUSR1

/* Call with the box's root complete. Returns only on failure, and before any greeting has been sent. */
int podman_init_main(const struct podman_config *podman, const struct identity *identity,
		     const struct image_key *image, const struct limits *limits, int control_fd,
		     struct error *error);
