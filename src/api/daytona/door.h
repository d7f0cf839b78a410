/* The API that Daytona's SDKs speak, under /api. docs/daytona.md says what differs. */
#pragma once

#include "http/http.h"

extern const struct http_door daytona_door;
extern const struct http_door daytona_events_door; /* its clients send their key after they connect */
