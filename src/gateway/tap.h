/* The network interface of an open sandbox. */
#pragma once

#include "base/error.h"

#define TAP_ADDRESS "169.254.73.2"
#define TAP_GATEWAY "169.254.73.1"
#define TAP_NETMASK "255.255.255.252"

enum {
	TAP_MTU = 65520
};

/*
 * Makes the default route of the network namespace that @socket_fd belongs to, and returns the non-blocking
 * descriptor of its frames. The interface lasts until that is closed.
 */
int tap_create(int socket_fd, struct error *error);
