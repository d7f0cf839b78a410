/*
 * The dashboard's own files. They hold no data, so they need no key: the page asks for one, and calls the
 * API.
 */
#pragma once

#include "http/http.h"

extern const struct http_door dashboard_door;
