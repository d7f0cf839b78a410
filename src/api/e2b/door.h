/*
 * E2B's API, at the root of the port. It is three services there, and three doors here: the control plane,
 * which takes an API key; and the daemon and the interpreter of each sandbox, which take that sandbox's
 * tokens and find it by a header. docs/e2b.md says how they differ from E2B's.
 */
#pragma once

#include "http/http.h"

extern const struct http_door e2b_control_door;
extern const struct http_door e2b_sandbox_door; /* the daemon's plain routes, and the interpreter */
extern const struct http_door e2b_rpc_door;     /* the daemon's Connect services */
