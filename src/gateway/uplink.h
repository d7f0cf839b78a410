/*
 * Egress for a sandbox with an open network. passt (the same program as pasta) turns the sandbox's packets
 * into sockets on the host. The gateway forwards each packet between the two, and checks it against the
 * policy. Routes in the sandbox could not do that, since Linux lets a socket that is bound to an interface
 * ignore them.
 */
#pragma once

#include "gateway/gateway_client.h"

/*
 * Creates the interface, and starts passt and a thread for each direction. passt dies with the calling
 * thread.
 */
struct uplink *uplink_open(const struct gateway_client *client, struct error *error);

/* The client must have been cancelled. Accepts NULL. */
void uplink_close(struct uplink *uplink);
