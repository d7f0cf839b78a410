/* Reaching a port inside a box. */
#pragma once

#include "backend/backend.h"

/*
 * Returns a non-blocking socket connected to @port on the box's loopback, IPv4 or else IPv6; or -1, with
 * ERROR_NOT_FOUND if nothing listens there and ERROR_TIMEOUT if the listener does not accept. A hangup on
 * @cancel_fd, which may be -1, gives up the attempt.
 */
int port_connect(struct box *box, uint32_t port, int cancel_fd, struct error *error);

bool port_is_listening(struct box *box, uint32_t port);
