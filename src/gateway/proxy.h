/* The HTTP proxy, through which a sandbox reaches the hosts that its policy allows. */
#pragma once

#include "gateway/gateway_call.h"

/* Answers CONNECT, or a request for a whole http:// URL, if the policy allows its host. */
void proxy_serve(struct gateway_call *call);
