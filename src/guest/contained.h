/* A guest that Podman started raises for itself the walls that the launcher gives a native one. */
#pragma once

#include "base/error.h"

/* @kind is GUEST_IN_CONTAINER or GUEST_IN_GVISOR. Moves the control socket to PARENT_SOCKET_FD. */
int contained_enter(const char *kind, struct error *error);
