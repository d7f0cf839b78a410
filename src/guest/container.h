/* A guest that Podman started raises for itself the walls that the launcher gives a native one. */
#pragma once

#include "base/error.h"

/*
 * Enters the sandbox user's namespace and raises the walls. Also moves the control socket to
 * PARENT_SOCKET_FD.
 */
int container_enter(struct error *error);
