#pragma once

#include "http/http.h"

extern const struct http_route mcp_routing[];

/*
 * Clients take an HTTP error for the end of the conversation. So if @error will pass, this makes it the reply
 * to the one request in @message; else it returns -1.
 */
int mcp_reply_transient_failure(struct http_call *call, const json_t *message, struct error *error);
