/*
 * Previews: any port of a sandbox, on the server's own port, for whoever has its token. A preview by host
 * name, PORT-ID.DOMAIN, is an origin of its own. A preview by path, /preview/PORT-ID/TOKEN/, shares the API's
 * origin, so its pages are confined to an opaque origin and may leave nothing in the browser.
 */
#pragma once

#include "server/serving.h"

/* The door that claims every request for a preview. */
struct http_door preview_door(struct serving *serving);

/* The id in the address of a request that the door has claimed, which the caller frees; or NULL. */
char *preview_sandbox_id(const struct http_call *call);
