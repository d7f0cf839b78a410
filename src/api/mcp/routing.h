/*
 * Which of a cluster's servers answers an MCP message: the one that has its sandbox. A session belongs to no
 * one server. Each adopts it on first sight of its id, and a cancel or the session's end goes to all.
 */
#pragma once

#include "http/http.h"

extern const struct http_route mcp_routing[];

/*
 * Clients treat an HTTP error as the end of the session. So if @error is transient, this sends it as the
 * JSON-RPC reply to the one request in @message. Otherwise it returns -1.
 */
int mcp_reply_transient_failure(struct http_call *call, const json_t *message, struct error *error);
