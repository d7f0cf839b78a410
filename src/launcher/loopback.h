/* The only interface of a new network namespace. */
#pragma once

#include "base/error.h"

int loopback_raise(struct error *error);

/* Listens at the sandbox's ways out, and sends the host those sockets with a greeting, ahead of the guest's.
 */
int loopback_send_egress_sockets(int control_fd, struct error *error);
