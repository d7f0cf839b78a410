#pragma once

#include "api/mcp/protocol.h"
#include "api/mcp/tools.h"

/* Calls a tool and returns its result, keeping up the peer's heartbeat. @token may be NULL. */
json_t *call_with_progress(const struct mcp_peer *peer, const struct tool *tool, json_t *arguments,
			   json_t *token);
