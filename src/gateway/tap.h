/* The TAP interface of a sandbox with an open network. */
#pragma once

#include "base/error.h"
#include "base/layout.h"

enum {
	TAP_MTU = 65520
};

/*
 * Creates the interface, as the default route, in the network namespace that @socket_fd belongs to. Returns
 * the non-blocking descriptor of its frames. The interface lasts until that is closed.
 */
int tap_create(int socket_fd, struct error *error);
