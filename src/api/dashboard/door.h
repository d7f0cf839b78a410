/*
 * Serves the dashboard's static files. They hold no data, so they need no key: the page asks the user for
 * one, and calls the REST API with it.
 */
#pragma once

#include "http/http.h"

extern const struct http_door dashboard_door;
