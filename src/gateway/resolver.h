/* The DNS server that a sandbox sees. */
#pragma once

#include "gateway/gateway_client.h"

/*
 * Reads and answers one query. With an open network, it is forwarded to the host's resolver. Otherwise the
 * answer is NXDOMAIN, and the name goes into a hint, since it shows which host a program that ignores the
 * proxy wanted.
 */
void resolver_answer(struct gateway_client *client);
