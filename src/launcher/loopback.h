/* The loopback interface, which is the only one in a box's new network namespace. */
#pragma once

#include "base/error.h"

int loopback_raise(struct error *error);

/*
 * Opens the box's egress sockets, for the proxy and the resolver, and sends them to the host with a greeting,
 * ahead of the guest's greeting.
 */
int loopback_send_egress_sockets(int control_fd, struct error *error);
