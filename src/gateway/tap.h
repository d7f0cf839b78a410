/* The network interface of an open sandbox. */
#pragma once

#include "base/error.h"
#include "base/layout.h"

enum {
	TAP_MTU = 65520
};

/*
 * Makes the default route of the network namespace that @socket_fd belongs to, and returns the non-blocking
 * descriptor of its frames. The interface lasts until that is closed.
 */
int tap_create(int socket_fd, struct error *error);
