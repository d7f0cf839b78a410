/* The native API. Neither door has its `context`, which is to be a `struct api`. */
#pragma once

#include "http/http.h"

extern const struct http_door rest_door;
extern const struct http_door rest_open_door; /* what needs no key */
