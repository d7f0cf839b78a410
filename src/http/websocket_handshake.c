/* The opening handshake of RFC 6455, which wslay leaves to its user. */
#include <poll.h>
#include <sys/random.h>

#include "base/cleanup.h"
#include "http/call.h"
#include "http/websocket.h"
#include "http/wire.h"

enum {
	NONCE_BYTES = 16,
	SHA1_BYTES = 20,
	HEAD_LIMIT_BYTES = 64 << 10
};

static char *accept_value_of(const char *key)
{
	g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA1);
	g_checksum_update(sum, (const guchar *)key, -1);
	g_checksum_update(sum, (const guchar *)"258EAFA5-E914-47DA-95CA-C5AB0DC85B11", -1);
	guint8 digest[SHA1_BYTES];
	gsize size = sizeof(digest);
	g_checksum_get_digest(sum, digest, &size);
	return g_base64_encode(digest, size);
}

/* How long a handshake may wait. */
struct wait_limit {
	int64_t deadline_us;
	int cancel_fd;
};

static int await_wire(const struct wire *wire, short events, struct wait_limit limit, struct error *error)
{
	struct pollfd watch[] = { { wire->fd, events }, { limit.cancel_fd, POLLIN } };
	if (TEMP_FAILURE_RETRY(poll(watch, LENGTH(watch), deadline_poll_ms(limit.deadline_us))) <= 0)
		return fail(error, ERROR_TIMEOUT, "the WebSocket handshake timed out");
	return watch[1].revents ? fail(error, ERROR_CANCELLED, "the WebSocket handshake was cancelled") : 0;
}

static int fail_disconnected(struct error *error)
{
	return fail(error, ERROR_UNAVAILABLE, "the connection closed during the WebSocket handshake");
}

static int send_head(const struct wire *wire, const GString *head, struct wait_limit limit,
		     struct error *error)
{
	for (size_t done = 0; done < head->len;) {
		ssize_t sent = wire->send(wire->context, head->str + done, head->len - done);
		if (sent < 0)
			return fail_disconnected(error);
		if (sent == 0 && await_wire(wire, POLLOUT, limit, error) < 0)
			return -1;
		done += sent;
	}
	return 0;
}

/* A byte at a time, since the first frame may follow at once. */
static int receive_head(const struct wire *wire, GString *head, struct wait_limit limit, struct error *error)
{
	while (head->len < 4 || memcmp(head->str + head->len - 4, "\r\n\r\n", 4) != 0) {
		char byte;
		ssize_t size = wire->receive(wire->context, &byte, 1);
		if (size < 0 || head->len >= HEAD_LIMIT_BYTES)
			return fail_disconnected(error);
		if (size == 0 && await_wire(wire, POLLIN, limit, error) < 0)
			return -1;
		g_string_append_len(head, &byte, size);
	}
	return 0;
}

bool websocket_is_requested(const struct http_call *call)
{
	return g_ascii_strcasecmp(http_header(call, "Upgrade") ?: "", "websocket") == 0;
}

char **websocket_offered_protocols(const struct http_call *call)
{
	g_autoptr(GStrvBuilder) offered = g_strv_builder_new();
	for (const struct http_field *field = http_header_fields(call); field->name; field++) {
		if (g_ascii_strcasecmp(field->name, "Sec-WebSocket-Protocol") != 0)
			continue;
		g_auto(GStrv) names = g_strsplit(field->value, ",", -1);
		for (char **name = names; *name; name++)
			g_strv_builder_add(offered, g_strstrip(*name));
	}
	return g_strv_builder_end(offered);
}

static int answer_handshake(struct http_call *call, const char *protocol, struct wire *wire,
			    struct error *error)
{
	const char *key = http_header(call, "Sec-WebSocket-Key");
	if (!websocket_is_requested(call) || !key || !g_str_equal(http_method(call), "GET") ||
	    g_strcmp0(http_header(call, "Sec-WebSocket-Version"), "13") != 0)
		return fail(error, ERROR_INVALID, "this route takes a WebSocket, of version 13");

	g_autofree char *accept_value = accept_value_of(key);
	g_auto(GStrv) offered = websocket_offered_protocols(call);
	bool chosen = protocol && g_strv_contains((const char *const *)offered, protocol);
	if (http_reply_header(call, "Upgrade", "websocket", error) < 0 ||
	    http_reply_header(call, "Connection", "Upgrade", error) < 0 ||
	    http_reply_header(call, "Sec-WebSocket-Accept", accept_value, error) < 0 ||
	    (chosen && http_reply_header(call, "Sec-WebSocket-Protocol", protocol, error) < 0))
		return -1;
	g_autoptr(GString) head = wire_upgrade(call, wire, error);
	struct wait_limit limit = { deadline_after_ms((int64_t)call->stall_timeout_s * 1000), -1 };
	return head ? send_head(wire, head, limit, error) : -1;
}

struct websocket *websocket_accept(struct http_call *call, const char *protocol, size_t limit_bytes,
				   struct error *error)
{
	struct wire wire;
	if (answer_handshake(call, protocol, &wire, error) < 0)
		return NULL;
	return websocket_new(&wire, false, limit_bytes, call->stall_timeout_s);
}

static int write_request(GString *head, const struct http_request *request, const char *key,
			 struct error *error)
{
	g_autoptr(GUri) uri = g_uri_parse(request->url, G_URI_FLAGS_ENCODED, NULL);
	if (!uri || !g_uri_get_host(uri) || strpbrk(request->url, " \r\n"))
		return fail(error, ERROR_INVALID, "the WebSocket's URL is malformed");
	const char *path = g_uri_get_path(uri), *query = g_uri_get_query(uri);
	g_autofree char *origin = g_uri_join(G_URI_FLAGS_ENCODED, "x", NULL, g_uri_get_host(uri),
					     g_uri_get_port(uri), "", NULL, NULL);
	g_string_printf(head,
			"GET %s%s%s HTTP/1.1\r\nHost: %s\r\nUser-Agent: sandlot/" SANDLOT_VERSION "\r\n"
			"Upgrade: websocket\r\nConnection: Upgrade\r\n"
			"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n",
			*path ? path : "/", query ? "?" : "", query ?: "", origin + strlen("x://"), key);
	for (const char *const *line = request->headers; line && *line; line++) {
		if (strpbrk(*line, "\r\n") || !strchr(*line, ':'))
			return fail(error, ERROR_INVALID,
				    "a request header is not one line of 'Name: value'");
		g_string_append_printf(head, "%s\r\n", *line);
	}
	g_string_append(head, "\r\n");
	return 0;
}

static int check_reply(const GString *head, const char *key, int *status, struct error *error)
{
	if (g_str_has_prefix(head->str, "HTTP/1."))
		*status = (int)g_ascii_strtoll(head->str + strcspn(head->str, " "), NULL, 10);
	if (*status != MHD_HTTP_SWITCHING_PROTOCOLS)
		return fail(error, ERROR_UNAVAILABLE, "the WebSocket was refused with status %d", *status);
	g_autofree char *accept_value = accept_value_of(key);
	if (!strstr(head->str, accept_value))
		return fail(error, ERROR_UNAVAILABLE, "the reply is not a WebSocket handshake");
	return 0;
}

struct websocket *websocket_connect(const struct http_request *request, int *status, struct error *error)
{
	*status = 0;
	guchar nonce[NONCE_BYTES];
	if (getrandom(nonce, sizeof(nonce), 0) < 0) {
		error_set_errno(error, "make a WebSocket key");
		return NULL;
	}
	g_autofree char *key = g_base64_encode(nonce, sizeof(nonce));
	g_autoptr(GString) request_head = g_string_new(NULL), reply_head = g_string_new(NULL);
	struct wire wire;
	if (write_request(request_head, request, key, error) < 0 || wire_connect(request, &wire, error) < 0)
		return NULL;

	struct wait_limit limit = { request->deadline_us ?: NO_DEADLINE, request->cancel_fd ?: -1 };
	if (send_head(&wire, request_head, limit, error) < 0 ||
	    receive_head(&wire, reply_head, limit, error) < 0 ||
	    check_reply(reply_head, key, status, error) < 0) {
		wire.close(wire.context);
		return NULL;
	}
	return websocket_new(&wire, true, request->reply_limit_bytes ?: HTTP_DEFAULT_REPLY_LIMIT_BYTES,
			     HTTP_DEFAULT_STALL_TIMEOUT_S);
}
