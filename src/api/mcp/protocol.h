/*
 * JSON-RPC and MCP's methods, for any transport. The protocol's revisions are of two kinds. In the legacy
 * ones a client opens with `initialize`. In the modern one there is no handshake, and each request names its
 * revision in `_meta`.
 */
#pragma once

#include "api/mcp/mcp.h"
#include "api/mcp/session.h"

#define MCP_MODERN_VERSION "2026-07-28"
#define MCP_NEWEST_LEGACY_VERSION "2025-11-25"
#define MCP_FIRST_VERSION_WITH_LINKS "2025-06-18"
#define MCP_LAST_VERSION_WITH_BATCHES "2025-03-26"

enum rpc_code {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_METHOD_NOT_FOUND = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_INTERNAL_ERROR = -32603,
	RPC_RESOURCE_NOT_FOUND = -32002,
	RPC_HEADER_MISMATCH = -32020,
	RPC_UNSUPPORTED_VERSION = -32022,
};

/* Who sent a message, and how to reach them while it is worked on. */
struct mcp_peer {
	const struct mcp_server *server;
	struct mcp_session *session;
	uint64_t tenant;
	const char *version; /* for a request that names none. Revisions are dates, so they sort as text */
	const char *origin;  /* by which the client reached the server; NULL on stdio */
	int cancel_fd;       /* hangs up when the request is cancelled */

	/*
	 * Called about once a second during a slow tool, on the thread that called mcp_reply_to: with a
	 * progress notification, or with NULL if the client asked for none.
	 */
	void (*heartbeat)(void *user, const json_t *notification);
	void *user;
};

/* Returns the reply to a message or a batch, or NULL if none is due. */
json_t *mcp_reply_to(const struct mcp_peer *peer, json_t *message);

/* Checks the JSON-RPC envelope and `_meta`. Returns the error reply, or NULL if the message may go on. */
json_t *mcp_check_message(json_t *message);

/* Whether replying to @message takes a sandbox, and so may take long. */
bool mcp_needs_sandbox(const json_t *message);

bool mcp_is_method(const json_t *message, const char *name);

/* What the message's `_meta` gives as its revision, or NULL. */
json_t *mcp_named_version(const json_t *message);

/* A static copy of a revision's name; NULL if the revision is not supported. */
const char *mcp_known_version(const char *version);

/* The revision with which to answer an `initialize` request. */
const char *mcp_agreed_version(const json_t *request);

json_t *mcp_unsupported_version(const json_t *request, const char *version);
json_t *mcp_missing_meta(const json_t *request);

/* An error reply. @request may be NULL. */
json_t *rpc_error(const json_t *request, enum rpc_code code, const char *format, ...) printf_like(3);

/*
 * The error reply to a message that could not be parsed. It has the id if that can be salvaged, since a
 * client matches replies by id and would otherwise keep waiting.
 */
json_t *rpc_unreadable(const char *text, size_t size, enum rpc_code code, const char *why);

/* 0 if @reply is not an error. */
int rpc_error_code(const json_t *reply);
