/*
 * MCP's streamable HTTP transport. A reply is plain JSON, unless the call is slow enough to need progress
 * notifications or keep-alives: then it is an event stream.
 */
#include <string.h>

#include "api/mcp/protocol.h"
#include "api/mcp/routing.h"
#include "api/mcp/session_table.h"
#include "server/serving.h"

#define VERSION_HEADER "MCP-Protocol-Version"
#define SESSION_HEADER "Mcp-Session-Id"
#define VERSION_WITHOUT_HEADER "2025-03-26"

enum {
	BEATS_PER_KEEP_ALIVE = 15
};

struct exchange {
	struct http_call *call;
	struct mcp_session *session;
	bool streaming;
	unsigned beats;
};

static int begin_stream(struct exchange *exchange, struct error *error)
{
	if (!exchange->streaming && http_events_begin(exchange->call, error) < 0)
		return -1;
	exchange->streaming = true;
	return 0;
}

static int send_event(struct exchange *exchange, const json_t *message, struct error *error)
{
	g_autoptr(GString) line = json_to_line(message);
	g_string_truncate(line, line->len - 1);
	return begin_stream(exchange, error) < 0
		       ? -1
		       : http_events_send(exchange->call, "message", line->str, error);
}

/*
 * A failed write is ignored. Only the cancel descriptor decides whether a client that disconnects cancels its
 * call.
 */
static void heartbeat(void *user, const json_t *notification)
{
	struct exchange *exchange = user;
	struct error error;
	if (mcp_session_table_must_stop(api_of(exchange->call)->mcp->sessions))
		mcp_session_cancel(exchange->session, NULL);
	const char *accepted = http_header(exchange->call, "Accept");
	if (!accepted || !strstr(accepted, "text/event-stream"))
		return;
	if (notification)
		send_event(exchange, notification, &error);
	else if (++exchange->beats % BEATS_PER_KEEP_ALIVE == 0 && begin_stream(exchange, &error) == 0)
		http_events_keep_alive(exchange->call, &error);
}

static char *decode_name(const char *header)
{
	g_auto(GStrv) parts =
		g_regex_split_simple("^=\\?base64\\?((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2,3}=+)?)\\?=$",
				     header, G_REGEX_RAW, 0);
	if (g_strv_length(parts) < 2)
		return g_strdup(header);
	size_t size = 0;
	g_autofree guchar *bytes = g_base64_decode(parts[1], &size);
	return g_strndup((const char *)bytes, size);
}

/* Proxies route by these headers, so the body must not say otherwise. */
static json_t *check_routing_headers(const struct http_call *call, const json_t *request)
{
	json_t *params = json_object_get(request, "params");
	json_t *name = NULL;
	if (mcp_needs_sandbox(request))
		name = json_object_get(params, mcp_is_method(request, "tools/call") ? "name" : "uri");
	const struct {
		const char *header;
		const char *expected;
	} headers[] = {
		{ VERSION_HEADER, json_string_value(mcp_named_version(request)) },
		{ "Mcp-Method", json_string_value(json_object_get(request, "method")) },
		{ "Mcp-Name", json_string_value(name) },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(headers); i++) {
		const char *sent = http_header(call, headers[i].header);
		bool is_encoded = sent && g_str_equal(headers[i].header, "Mcp-Name") && sent[0] == '=';
		g_autofree char *value = is_encoded ? decode_name(sent) : g_strdup(sent);
		if (headers[i].expected && g_strcmp0(value, headers[i].expected) != 0)
			return rpc_error(request, RPC_HEADER_MISMATCH,
					 "the %s header must be \"%.256s\", as in the body",
					 headers[i].header, headers[i].expected);
	}
	return NULL;
}

static json_t *check_message(const struct http_call *call, json_t *message, const char *version)
{
	bool is_request = json_object_get(message, "id") && json_object_get(message, "method");
	json_t *refusal =
		is_request && mcp_named_version(message) ? check_routing_headers(call, message) : NULL;
	if (!refusal && !json_is_array(message))
		refusal = mcp_check_message(message);
	if (refusal || mcp_named_version(message))
		return refusal;
	if (!mcp_known_version(version) && !mcp_is_method(message, "initialize"))
		return mcp_unsupported_version(message, version);
	return (is_request || json_is_array(message)) && g_str_equal(version, MCP_MODERN_VERSION)
		       ? mcp_missing_meta(message)
		       : NULL;
}

static struct mcp_session *find_session(struct http_call *call, bool end, struct error *error)
{
	const char *id = http_header(call, SESSION_HEADER);
	struct mcp_session *session =
		mcp_session_table_find(api_of(call)->mcp->sessions, api_tenant(call), id, end);
	if (!session)
		error_set(error, ERROR_NOT_FOUND, "that session has ended; send `initialize` again");
	return session;
}

static int open_session(struct http_call *call, struct error *error)
{
	g_autofree char *id = mcp_session_table_open(api_of(call)->mcp->sessions, api_tenant(call));
	return http_reply_header(call, SESSION_HEADER, id, error);
}

static int status_of(const json_t *message, const json_t *reply)
{
	if (rpc_error_code(reply) == RPC_INVALID_REQUEST)
		return 400;
	return rpc_error_code(reply) == RPC_METHOD_NOT_FOUND && mcp_named_version(message) ? 404 : 200;
}

static int reply_to_message(struct http_call *call, struct mcp_peer peer, json_t *message,
			    struct error *error)
{
	struct exchange exchange = { .call = call, .session = peer.session };
	peer.heartbeat = heartbeat;
	peer.user = &exchange;
	g_autoptr(json_t) reply = mcp_reply_to(&peer, message);
	if (!reply)
		return http_reply(call, 202, NULL, "", 0);
	/* A cancelled request gets no reply, which only a stream can leave out. */
	if (mcp_needs_sandbox(message) && mcp_is_cancelled(peer.cancel_fd))
		return begin_stream(&exchange, error);
	if (exchange.streaming)
		return send_event(&exchange, reply, error);
	if (mcp_is_method(message, "initialize") && !rpc_error_code(reply) && open_session(call, error) < 0)
		return -1;
	return http_reply_json(call, status_of(message, reply), json_incref(reply), error);
}

static const char *version_of(const struct http_call *call)
{
	return http_header(call, VERSION_HEADER) ?: VERSION_WITHOUT_HEADER;
}

static int handle_message(struct http_call *call, json_t *message, struct error *error)
{
	const char *version = version_of(call);
	json_t *refusal = check_message(call, message, version);
	if (refusal)
		return http_reply_json(call, 400, refusal, error);

	bool in_session = http_header(call, SESSION_HEADER) && !g_str_equal(version, MCP_MODERN_VERSION) &&
			  !mcp_is_method(message, "initialize");
	g_autoptr(mcp_session_t) session = in_session ? find_session(call, false, error) : mcp_session_new();
	if (!session)
		return -1;
	/* In a session, a dropped connection does not cancel the call. Without one it is the only way to. */
	g_autoptr(mcp_pending_t) pending = NULL;
	if (in_session && mcp_needs_sandbox(message) &&
	    !(pending = mcp_pending_new(session, json_object_get(message, "id"), error)))
		return mcp_reply_transient_failure(call, message, error);
	g_autofree char *origin = preview_origin(call);
	struct mcp_peer peer = {
		.origin = origin,
		.server = api_of(call)->mcp,
		.session = session,
		.tenant = api_tenant(call),
		.version = mcp_known_version(version) ?: MCP_NEWEST_LEGACY_VERSION,
		.cancel_fd = pending ? mcp_pending_cancel_fd(pending) : http_hangup_fd(call),
	};
	return reply_to_message(call, peer, message, error);
}

static int route_post(struct http_call *call, struct error *error)
{
	g_autoptr(GBytes) body = http_body_bytes(call, REQUEST_MAX_BYTES, error);
	if (!body)
		return -1;
	size_t size = 0;
	const char *text = g_bytes_get_data(body, &size) ?: "";
	g_autoptr(json_t) message = http_parse_json(call, text, size, error);
	if (!message && error->kind == ERROR_BUSY)
		return -1;
	if (!message)
		return http_reply_json(call, 400, rpc_unreadable(text, size, RPC_PARSE_ERROR, error->message),
				       error);
	return handle_message(call, message, error);
}

static int route_method_not_allowed(struct http_call *call, struct error *error)
{
	if (http_reply_header(call, "Allow", "POST", error) < 0)
		return -1;
	error_set(error, ERROR_INVALID, "send MCP messages with POST");
	return http_fail_with(call, 405);
}

static int route_delete(struct http_call *call, struct error *error)
{
	const char *version = version_of(call);
	if (!http_header(call, SESSION_HEADER) || g_str_equal(version, MCP_MODERN_VERSION))
		return route_method_not_allowed(call, error);
	if (!mcp_known_version(version))
		return http_reply_json(call, 400, mcp_unsupported_version(NULL, version), error);
	g_autoptr(mcp_session_t) session = find_session(call, true, error);
	if (!session)
		return -1;
	mcp_session_cancel(session, NULL);
	return http_reply(call, 200, NULL, "", 0);
}

static void reply_error(struct http_call *call, int status, const struct error *error)
{
	struct error ignored;
	enum rpc_code code = status >= 500 ? RPC_INTERNAL_ERROR : RPC_INVALID_REQUEST;
	http_reply_json(call, status, rpc_error(NULL, code, "%s", error->message), &ignored);
}

static const struct http_route routes[] = {
	{ "POST", "/mcp", route_post },
	{ "DELETE", "/mcp", route_delete },
	{ "GET", "/mcp", route_method_not_allowed },
	{ 0 },
};

const struct http_door mcp_door = { routes, .admit = api_admit, .reply_error = reply_error, .prefix = "/mcp",
				    .routing = mcp_routing };
