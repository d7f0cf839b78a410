#include "http/proxy.h"

#include <errno.h>
#include <http_parser.h>
#include <inttypes.h>
#include <poll.h>

#include "base/cleanup.h"
#include "http/call.h"

#define READ_BYTES ((size_t)64 * 1024)

/* A server that has begun its reply, and reads nothing for this long, does not want the rest. */
#define ANSWERED_TIMEOUT_MS 2000

bool header_is_among(const char *name, const char *const *names)
{
	for (; *names; names++)
		if (g_ascii_strcasecmp(name, *names) == 0)
			return true;
	return false;
}

bool proxy_is_connection_header(const char *name)
{
	static const char *const names[] = {
		"Connection",
		"Content-Length",
		"Expect",
		"Keep-Alive",
		"Proxy-Authenticate",
		"Proxy-Authorization",
		"Proxy-Connection",
		"TE",
		"Trailer",
		"Transfer-Encoding",
		"Upgrade",
		HTTP_PEER_HEADER,
		NULL,
	};
	return header_is_among(name, names);
}

static bool proxy_is_websocket(const struct http_call *call)
{
	return g_ascii_strcasecmp(http_header(call, "Upgrade") ?: "", "websocket") == 0 &&
	       http_body_size(call) == 0;
}

/* Waits for @events on @fd, and returns those that came; 0 at the timeout; or -1 if the client leaves. */
static int proxy_wait(const struct http_call *call, int fd, short events, int timeout_ms, struct error *error)
{
	struct pollfd watch[] = { { fd, events }, { http_hangup_fd(call), POLLRDHUP } };
	if (TEMP_FAILURE_RETRY(poll(watch, G_N_ELEMENTS(watch), timeout_ms)) < 0)
		return fail_errno(error, "wait for the server");
	return watch[1].revents ? fail_client_gone(error) : watch[0].revents;
}

/* What @editor, which may be NULL, makes of a header. */
static char *proxy_edit(const struct http_proxy *proxy, header_editor *editor, const struct http_field *field)
{
	return editor ? editor(proxy->context, field->name, field->value) : g_strdup(field->value);
}

/* The request */

enum sent {
	SENT_FAILED = -1,
	SENT_ALL,
	SENT_UNWANTED
};

static enum sent send_all(const struct http_call *call, const struct transport *server, const char *data,
			  size_t size, struct error *error)
{
	while (size > 0) {
		ssize_t sent = transport_send(server, data, size);
		if (sent >= 0) {
			data += sent;
			size -= sent;
			continue;
		}
		if (errno != EAGAIN)
			return SENT_UNWANTED;
		int ready = proxy_wait(call, server->fd, POLLOUT, ANSWERED_TIMEOUT_MS, error);
		if (ready < 0)
			return SENT_FAILED;
		if (ready == 0 && recv(server->fd, &(char){ 0 }, 1, MSG_PEEK) >= 0)
			return SENT_UNWANTED;
	}
	return SENT_ALL;
}

static GString *format_head(const struct http_call *call, const struct http_proxy *proxy)
{
	GString *head = g_string_new(NULL);
	g_string_printf(head, "%s %s HTTP/1.1\r\n", http_method(call), proxy->target);
	for (const struct http_field *field = http_header_fields(call); field->name; field++) {
		if (proxy_is_connection_header(field->name))
			continue;
		g_autofree char *value = proxy_edit(proxy, proxy->edit_request, field);
		if (value)
			g_string_append_printf(head, "%s: %s\r\n", field->name, value);
	}
	if (http_body_size(call) == HTTP_SIZE_UNKNOWN)
		g_string_append(head, "Transfer-Encoding: chunked\r\n");
	else if (http_header(call, "Content-Length"))
		g_string_append_printf(head, "Content-Length: %" PRId64 "\r\n", http_body_size(call));
	const char *afterwards = proxy->is_reusable ? "keep-alive" : "close";
	g_string_append_printf(head, "%sConnection: %s\r\n\r\n", proxy->added,
			       proxy_is_websocket(call) ? "Upgrade\r\nUpgrade: websocket" : afterwards);
	return head;
}

static enum sent send_body(struct http_call *call, const struct transport *server, struct error *error)
{
	g_autoptr(GString) chunk = g_string_new(NULL);
	for (;;) {
		const void *data = "";
		ssize_t size = http_body_next(call, &data, error);
		if (size < 0)
			return SENT_FAILED;
		bool last = size == 0;
		if (http_body_size(call) == HTTP_SIZE_UNKNOWN) {
			g_string_printf(chunk, "%zx\r\n", (size_t)size);
			g_string_append(g_string_append_len(chunk, data, size), "\r\n");
			data = chunk->str;
			size = (ssize_t)chunk->len;
		}
		enum sent sent = send_all(call, server, data, size, error);
		if (sent != SENT_ALL || last)
			return sent;
	}
}

/* The reply. http_parser bounds its headers and undoes its framing. */

/* What on_headers_complete may tell the parser. */
enum {
	PARSE_BODY,
	PARSE_NO_BODY,
	PARSE_NO_MORE
};

struct reply_relay {
	struct http_call *call;
	const struct http_proxy *proxy;
	struct error *error;
	GArray *headers;
	GString *name, *value, *edited;
	bool in_value, editing, dropping, upgrading, complete, failed;
};

static void relay_clear(struct reply_relay *relay)
{
	g_array_unref(relay->headers);
	g_string_free(relay->name, TRUE);
	g_string_free(relay->value, TRUE);
	g_string_free(relay->edited, TRUE);
}

static void finish_header(struct reply_relay *relay)
{
	if (!relay->in_value)
		return;
	http_fields_add(relay->headers, g_strdup(relay->name->str),
			g_strchomp(g_strdelimit(g_strdup(relay->value->str), "\t", ' ')));
	g_string_truncate(relay->name, 0);
	g_string_truncate(relay->value, 0);
	relay->in_value = false;
}

static int on_name(http_parser *parser, const char *data, size_t size)
{
	struct reply_relay *relay = parser->data;
	finish_header(relay);
	g_string_append_len(relay->name, data, (gssize)size);
	return 0;
}

static int on_value(http_parser *parser, const char *data, size_t size)
{
	struct reply_relay *relay = parser->data;
	relay->in_value = true;
	g_string_append_len(relay->value, data, (gssize)size);
	return 0;
}

/* A header that cannot be sent, such as an empty one, is left out. */
static void pass_headers(const struct reply_relay *relay)
{
	struct error ignored;
	for (const struct http_field *field = (void *)relay->headers->data; field->name; field++) {
		if (proxy_is_connection_header(field->name))
			continue;
		g_autofree char *value = proxy_edit(relay->proxy, relay->proxy->edit_reply, field);
		if (value)
			http_reply_header(relay->call, field->name, value, &ignored);
	}
}

static bool should_edit(const struct reply_relay *relay, int status)
{
	const char *type = http_fields_find(relay->headers, "Content-Type", g_ascii_strcasecmp);
	return relay->proxy->edits_type && type && relay->proxy->edits_type(type) &&
	       status != MHD_HTTP_PARTIAL_CONTENT &&
	       !http_fields_find(relay->headers, "Content-Encoding", g_ascii_strcasecmp);
}

static int begin_reply(struct reply_relay *relay, const http_parser *parser)
{
	int status = parser->status_code;
	relay->dropping = relay->proxy->drops_status && relay->proxy->drops_status(status);
	if (relay->dropping)
		return PARSE_BODY;
	pass_headers(relay);
	if (status == MHD_HTTP_NO_CONTENT || status == MHD_HTTP_NOT_MODIFIED) {
		http_reply(relay->call, status, NULL, NULL, 0);
		return PARSE_NO_BODY;
	}
	relay->editing = should_edit(relay, status);
	bool sized =
		!relay->editing && !parser->uses_transfer_encoding && parser->content_length <= INT64_MAX;
	int64_t size = sized ? (int64_t)parser->content_length : HTTP_SIZE_UNKNOWN;
	relay->failed = http_stream_begin(relay->call, status, NULL, size, relay->error) < 0;
	return relay->failed ? -1 : PARSE_BODY;
}

static int on_headers(http_parser *parser)
{
	struct reply_relay *relay = parser->data;
	finish_header(relay);
	if (parser->status_code >= MHD_HTTP_OK)
		return begin_reply(relay, parser);
	if (parser->status_code != MHD_HTTP_SWITCHING_PROTOCOLS) {
		g_array_set_size(relay->headers, 0);
		return PARSE_NO_BODY;
	}
	relay->upgrading = proxy_is_websocket(relay->call);
	return relay->upgrading ? PARSE_NO_MORE : -1;
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
	struct reply_relay *relay = parser->data;
	if (relay->dropping)
		return 0;
	if (relay->editing) {
		relay->proxy->edit_body(relay->proxy->context, data, size,
					g_string_truncate(relay->edited, 0));
		data = relay->edited->str;
		size = relay->edited->len;
	}
	relay->failed = http_stream_write(relay->call, data, size, relay->error) < 0;
	return relay->failed;
}

static int on_end(http_parser *parser)
{
	struct reply_relay *relay = parser->data;
	relay->complete = parser->status_code >= MHD_HTTP_OK;
	if (relay->complete && relay->proxy->is_reusable)
		*relay->proxy->is_reusable = http_should_keep_alive(parser);
	return relay->complete; /* which stops the parser short of anything that follows */
}

static int relay_websocket(struct reply_relay *relay, const char *first, size_t size)
{
	pass_headers(relay);
	if (http_reply_header(relay->call, "Connection", "Upgrade", relay->error) < 0 ||
	    http_reply_header(relay->call, "Upgrade", "websocket", relay->error) < 0)
		return -1;
	return http_upgrade_to_socket(relay->call, &relay->proxy->server, first, size, relay->error);
}

static int fail_bad_gateway(struct http_call *call, const char *why, struct error *error)
{
	error_set(error, ERROR_UNAVAILABLE, "the server behind this address gave no whole HTTP reply: %s",
		  why);
	return http_fail_with(call, MHD_HTTP_BAD_GATEWAY);
}

int proxy_pass_reply(struct http_call *call, const struct http_proxy *proxy, struct error *error)
{
	static const http_parser_settings callbacks = {
		.on_header_field = on_name,
		.on_header_value = on_value,
		.on_headers_complete = on_headers,
		.on_body = on_body,
		.on_message_complete = on_end,
	};
	cleanup_with(relay_clear) struct reply_relay relay = {
		call,
		proxy,
		error,
		http_fields_new(),
		g_string_new(NULL),
		g_string_new(NULL),
		g_string_new(NULL),
	};
	http_parser parser = { .data = &relay };
	http_parser_init(&parser, HTTP_RESPONSE);

	char buffer[READ_BYTES];
	while (proxy_wait(call, proxy->server.fd, POLLIN, -1, error) >= 0) {
		ssize_t size = transport_receive(&proxy->server, buffer, sizeof(buffer));
		if (size < 0 && errno == EAGAIN)
			continue;
		if (size < 0)
			return fail_bad_gateway(call, g_strerror(errno), error);
		size_t parsed = http_parser_execute(&parser, &callbacks, buffer, size);
		if (relay.dropping && relay.complete)
			return fail(error, ERROR_BUSY, "the server answered %u", parser.status_code);
		if (relay.failed || relay.complete)
			return relay.failed ? -1 : 0;
		if (parser.http_errno != HPE_OK)
			return fail_bad_gateway(call, http_errno_description(parser.http_errno), error);
		if (relay.upgrading)
			return relay_websocket(&relay, buffer + parsed, size - parsed);
		if (size == 0)
			return fail_bad_gateway(call, "it closed the connection", error);
	}
	return -1;
}

int http_proxy(struct http_call *call, const struct http_proxy *proxy, struct error *error)
{
	if (!is_token(http_method(call)) || g_str_equal(http_method(call), "CONNECT"))
		return fail(error, ERROR_INVALID, "this method cannot be passed on");
	g_autoptr(GString) head = format_head(call, proxy);
	enum sent sent = send_all(call, &proxy->server, head->str, head->len, error);
	if (sent == SENT_ALL)
		sent = send_body(call, &proxy->server, error);
	if (sent == SENT_FAILED)
		return -1;
	if (sent == SENT_UNWANTED)
		shutdown(proxy->server.fd, SHUT_WR);
	int status = proxy_pass_reply(call, proxy, error);
	if (sent == SENT_UNWANTED && proxy->is_reusable)
		*proxy->is_reusable = false;
	return status;
}
