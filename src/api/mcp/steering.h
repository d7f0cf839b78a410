#pragma once

#include "net/http.h"

extern const struct http_route mcp_steering[];
