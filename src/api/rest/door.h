/*
 * The REST API, which docs/api.md describes. Whoever serves these doors sets their `context` to a `struct
 * api`.
 */
#pragma once

#include "http/http.h"

extern const struct http_door rest_door;
extern const struct http_door rest_open_door; /* the routes that need no key */
