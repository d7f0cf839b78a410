/*
 * Heartbeats during a slow tool call. A tool blocks and may be silent, so it runs on a thread of its own
 * while the caller's thread sends them.
 */
#pragma once

#include "api/mcp/protocol.h"
#include "api/mcp/tools.h"

/* Calls a tool and returns its result. @token is the client's progress token, or NULL. */
json_t *call_with_progress(const struct mcp_peer *peer, const struct tool *tool, json_t *arguments,
			   json_t *token);
