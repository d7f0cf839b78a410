/*
 * The way out of an open sandbox. passt, the program that is also pasta, turns its packets into the host's
 * sockets. The gateway carries each packet there and back, and judges it on the way. Routes inside could not:
 * Linux lets any socket that is bound to an interface ignore them.
 */
#pragma once

#include "gateway/gateway_client.h"

/* passt dies with the calling thread. */
struct uplink *uplink_open(const struct gateway_client *client, struct error *error);

/* The lodger must have been cancelled. Accepts NULL. */
void uplink_close(struct uplink *uplink);
