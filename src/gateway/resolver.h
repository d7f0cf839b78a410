#pragma once

#include "gateway/gateway_client.h"

/*
 * Takes one DNS query. An open sandbox's goes to the host's resolver. Any other's goes nowhere, and shows
 * which host was wanted by a client that ignores the proxy.
 */
void resolver_answer(struct gateway_client *client);
