/* The read-only view of the host's package indexes. It checks the policy and name budget for every tool. */
#pragma once

#include "gateway/gateway_call.h"

/* Answers a request whose target is a path on the gateway itself. */
void packages_serve(struct gateway_call *call);

/* As packages_serve(), but for @path instead of the request's target. */
void packages_serve_path(struct gateway_call *call, const char *path);
