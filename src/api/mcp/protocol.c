#include "api/mcp/protocol.h"

#include <string.h>

#include "api/mcp/describe.h"
#include "api/mcp/progress.h"
#include "api/mcp/resources.h"
#include "base/cleanup.h"
#include "util/json_text.h"

#define META_PREFIX "io.modelcontextprotocol/"

enum {
	MAX_BATCH = 64
};

static const char *const versions[] = {
	MCP_MODERN_VERSION, MCP_NEWEST_LEGACY_VERSION, "2025-06-18", "2025-03-26", "2024-11-05",
};

static json_t *param(const json_t *message, const char *name)
{
	return json_object_get(json_object_get(message, "params"), name);
}

static bool is_id(const json_t *id)
{
	return json_is_string(id) || json_is_integer(id);
}

json_t *rpc_error(const json_t *request, enum rpc_code code, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	json_t *id = json_object_get(request, "id");
	return json_pack("{ss sO? s{si so}}", "jsonrpc", "2.0", "id", is_id(id) ? id : NULL, "error", "code",
			 code, "message", text_or_null(text));
}

json_t *rpc_unreadable(const char *text, size_t size, enum rpc_code code, const char *why)
{
	g_autoptr(json_t) request = json_pack("{so*}", "id", json_text_salvage(text, size, "id"));
	return rpc_error(request, code, "%s", why);
}

int rpc_error_code(const json_t *reply)
{
	return (int)json_integer_value(json_object_get(json_object_get(reply, "error"), "code"));
}

static json_t *with_data(json_t *reply, json_t *data)
{
	json_object_set_new(json_object_get(reply, "error"), "data", data);
	return reply;
}

static json_t *rpc_result(const json_t *request, json_t *result)
{
	return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", json_object_get(request, "id"), "result",
			 result);
}

bool mcp_is_method(const json_t *message, const char *name)
{
	return g_strcmp0(json_string_value(json_object_get(message, "method")), name) == 0;
}

json_t *mcp_named_version(const json_t *message)
{
	return json_object_get(param(message, "_meta"), META_PREFIX "protocolVersion");
}

const char *mcp_known_version(const char *version)
{
	for (size_t i = 0; i < LENGTH(versions); i++)
		if (g_strcmp0(version, versions[i]) == 0)
			return versions[i];
	return NULL;
}

const char *mcp_agreed_version(const json_t *request)
{
	const char *version = mcp_known_version(json_string_value(param(request, "protocolVersion")));
	return version && !g_str_equal(version, MCP_MODERN_VERSION) ? version : MCP_NEWEST_LEGACY_VERSION;
}

static json_t *list_versions(void)
{
	json_t *list = json_array();
	for (size_t i = 0; i < LENGTH(versions); i++)
		json_array_append_new(list, json_string(versions[i]));
	return list;
}

json_t *mcp_unsupported_version(const json_t *request, const char *version)
{
	return with_data(
		rpc_error(request, RPC_UNSUPPORTED_VERSION, "unsupported protocol version"),
		json_pack("{so so}", "supported", list_versions(), "requested", text_or_null(version)));
}

json_t *mcp_missing_meta(const json_t *request)
{
	return rpc_error(request, RPC_INVALID_PARAMS,
			 "`_meta` must hold " META_PREFIX "protocolVersion and " META_PREFIX
			 "clientCapabilities");
}

static json_t *server_info(void)
{
	return json_pack("{ss ss ss}", "name", "sandlot", "title", "Sandlot", "version", SANDLOT_VERSION);
}

static json_t *result_with_capabilities(const struct mcp_peer *peer, const json_t *request, json_t *result)
{
	json_object_update_new(result,
			       json_pack("{s{s{} s{}} so}", "capabilities", "tools", "resources",
					 "instructions", mcp_instructions(peer->server, peer->tenant)));
	return rpc_result(request, result);
}

static json_t *initialize(const struct mcp_peer *peer, json_t *request)
{
	if (!json_is_string(param(request, "protocolVersion")))
		return rpc_error(request, RPC_INVALID_PARAMS, "`protocolVersion` must be a string");
	return result_with_capabilities(peer, request,
					json_pack("{ss so}", "protocolVersion", mcp_agreed_version(request),
						  "serverInfo", server_info()));
}

static json_t *discover(const struct mcp_peer *peer, json_t *request)
{
	return result_with_capabilities(peer, request,
					json_pack("{so}", "supportedVersions", list_versions()));
}

static json_t *ping(const struct mcp_peer *peer, json_t *request)
{
	(void)peer;
	return rpc_result(request, json_object());
}

static json_t *list_tools(const struct mcp_peer *peer, json_t *request)
{
	return rpc_result(request, json_pack("{so}", "tools", tools_list(peer->server, peer->tenant)));
}

static json_t *call_tool(const struct mcp_peer *peer, json_t *request)
{
	const char *name = json_string_value(param(request, "name"));
	json_t *arguments = param(request, "arguments");
	if (!name || (arguments && !json_is_object(arguments) && !json_is_null(arguments)))
		return rpc_error(request, RPC_INVALID_PARAMS,
				 "give a tool's `name`, and `arguments` as an object");
	const struct tool *tool = tool_named(peer->server, name);
	if (!tool)
		return rpc_error(request, RPC_INVALID_PARAMS, "unknown tool \"%.128s\"; see tools/list",
				 name);

	json_t *token = json_object_get(param(request, "_meta"), "progressToken");
	return rpc_result(request, call_with_progress(peer, tool, arguments, is_id(token) ? token : NULL));
}

/*
 * MCP forbids a list to change as a side effect of calls, so files are offered by a template and by resource
 * links.
 */
static json_t *list_resources(const struct mcp_peer *peer, json_t *request)
{
	(void)peer;
	return rpc_result(request, json_pack("{s[]}", "resources"));
}

static json_t *list_templates(const struct mcp_peer *peer, json_t *request)
{
	(void)peer;
	return rpc_result(request, json_pack("{s[o]}", "resourceTemplates", resource_template()));
}

static bool is_modern(const struct mcp_peer *peer)
{
	return g_str_equal(peer->version, MCP_MODERN_VERSION);
}

static json_t *read_resource(const struct mcp_peer *peer, json_t *request)
{
	const char *uri = json_string_value(param(request, "uri"));
	if (!uri)
		return rpc_error(request, RPC_INVALID_PARAMS, "`uri` must be a string");
	struct error error;
	json_t *contents = resource_read(peer->server, peer->tenant, uri, &error);
	if (contents)
		return rpc_result(request, json_pack("{s[o]}", "contents", contents));

	enum rpc_code code = RPC_INVALID_PARAMS;
	if (error.kind == ERROR_NOT_FOUND && !is_modern(peer))
		code = RPC_RESOURCE_NOT_FOUND;
	else if (http_status_of(error.kind) >= 500 || error.kind == ERROR_BUSY)
		code = RPC_INTERNAL_ERROR;
	return with_data(rpc_error(request, code, "%s", error.message), json_pack("{ss}", "uri", uri));
}

enum {
	LEGACY = 1 << 0,
	MODERN = 1 << 1,
	CACHE_HINTS = 1 << 2,
	NEEDS_SANDBOX = 1 << 3,
	LISTS = 1 << 4,
};

static const struct method {
	const char *name;
	json_t *(*reply)(const struct mcp_peer *peer, json_t *request);
	unsigned traits;
} methods[] = {
	{ "initialize", initialize, LEGACY },
	{ "ping", ping, LEGACY },
	{ "server/discover", discover, MODERN | CACHE_HINTS },
	{ "tools/list", list_tools, LEGACY | MODERN | CACHE_HINTS | LISTS },
	{ "tools/call", call_tool, LEGACY | MODERN | NEEDS_SANDBOX },
	{ "resources/list", list_resources, LEGACY | MODERN | CACHE_HINTS | LISTS },
	{ "resources/templates/list", list_templates, LEGACY | MODERN | CACHE_HINTS | LISTS },
	{ "resources/read", read_resource, LEGACY | MODERN | CACHE_HINTS | NEEDS_SANDBOX },
};

static const struct method *method_of(const json_t *message)
{
	static const struct method none;
	for (size_t i = 0; i < LENGTH(methods); i++)
		if (mcp_is_method(message, methods[i].name))
			return &methods[i];
	return &none;
}

bool mcp_needs_sandbox(const json_t *message)
{
	for (size_t i = 0; i < json_array_size(message); i++)
		if (mcp_needs_sandbox(json_array_get(message, i)))
			return true;
	return method_of(message)->traits & NEEDS_SANDBOX;
}

static bool is_response(const json_t *message)
{
	return !json_object_get(message, "method") &&
	       (json_object_get(message, "result") || json_object_get(message, "error"));
}

json_t *mcp_check_message(json_t *message)
{
	json_t *id = json_object_get(message, "id");
	json_t *params = json_object_get(message, "params");
	if (is_response(message))
		return NULL;
	if (g_strcmp0(json_string_value(json_object_get(message, "jsonrpc")), "2.0") != 0 ||
	    !json_is_string(json_object_get(message, "method")) || (id && !is_id(id)))
		return rpc_error(
			message, RPC_INVALID_REQUEST,
			"a request is an object with `jsonrpc` \"2.0\", a `method`, and an `id` that is a "
			"string or an integer");
	if (!id)
		return NULL;
	if (params && !json_is_object(params) && !json_is_null(params))
		return rpc_error(message, RPC_INVALID_PARAMS, "`params` must be an object");

	json_t *version = mcp_named_version(message);
	if (!version && method_of(message)->reply != discover)
		return NULL;
	if (json_is_string(version) && !mcp_known_version(json_string_value(version)))
		return mcp_unsupported_version(message, json_string_value(version));
	if (!json_is_string(version) ||
	    !json_is_object(json_object_get(param(message, "_meta"), META_PREFIX "clientCapabilities")))
		return mcp_missing_meta(message);
	return NULL;
}

/* Only for the modern revision: legacy clients reject these fields. */
static void add_modern_fields(json_t *result, const struct method *method)
{
	json_object_update_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
						 META_PREFIX "serverInfo", server_info()));
	if (method->traits & CACHE_HINTS)
		json_object_update_new(result, json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
}

static json_t *reply_to_request(struct mcp_peer peer, json_t *request)
{
	if (mcp_named_version(request))
		peer.version = json_string_value(mcp_named_version(request));
	const struct method *method = method_of(request);
	if (!(method->traits & (is_modern(&peer) ? MODERN : LEGACY)))
		return rpc_error(request, RPC_METHOD_NOT_FOUND,
				 "there is no method \"%.128s\" in revision %s",
				 json_string_value(json_object_get(request, "method")), peer.version);
	if (method->traits & LISTS && json_string_length(param(request, "cursor")) > 0)
		return rpc_error(request, RPC_INVALID_PARAMS,
				 "that `cursor` is unknown; every list is one page");

	json_t *reply = method->reply(&peer, request);
	if (is_modern(&peer) && !rpc_error_code(reply))
		add_modern_fields(json_object_get(reply, "result"), method);
	return reply;
}

static json_t *reply_to_one(const struct mcp_peer *peer, json_t *message)
{
	json_t *refusal = mcp_check_message(message);
	if (refusal || is_response(message))
		return refusal;
	if (json_object_get(message, "id"))
		return reply_to_request(*peer, message);
	if (mcp_is_method(message, "notifications/cancelled") && param(message, "requestId"))
		mcp_session_cancel(peer->session, param(message, "requestId"));
	return NULL;
}

/* A transport acts on `initialize` only when it comes alone, so in a batch it would have no effect. */
static json_t *reply_in_batch(const struct mcp_peer *peer, json_t *message)
{
	if (mcp_is_method(message, "initialize") && json_object_get(message, "id"))
		return rpc_error(message, RPC_INVALID_REQUEST, "`initialize` cannot be part of a batch");
	return reply_to_one(peer, message);
}

json_t *mcp_reply_to(const struct mcp_peer *peer, json_t *message)
{
	if (!json_is_array(message))
		return reply_to_one(peer, message);
	if (strcmp(peer->version, MCP_LAST_VERSION_WITH_BATCHES) > 0)
		return rpc_error(NULL, RPC_INVALID_REQUEST, "revision %s has no batches", peer->version);
	if (json_array_size(message) == 0 || json_array_size(message) > MAX_BATCH)
		return rpc_error(NULL, RPC_INVALID_REQUEST, "a batch holds from 1 to %d messages", MAX_BATCH);

	g_autoptr(json_t) replies = json_array();
	for (size_t i = 0; i < json_array_size(message); i++)
		json_array_append_new(replies, reply_in_batch(peer, json_array_get(message, i)));
	return json_array_size(replies) > 0 ? g_steal_pointer(&replies) : NULL;
}
