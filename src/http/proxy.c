/* The proxy's first half: the request. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>

#include "http/call.h"
#include "http/proxy_private.h"

/* A server that has begun its reply, and reads nothing for this long, does not want the rest. */
#define ANSWERED_TIMEOUT_MS 2000

enum sent {
	SENT_FAILED = -1,
	SENT_ALL,
	SENT_UNWANTED
};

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

bool proxy_is_websocket(const struct http_call *call)
{
	return g_ascii_strcasecmp(http_header(call, "Upgrade") ?: "", "websocket") == 0 &&
	       http_body_size(call) == 0;
}

int proxy_wait(const struct http_call *call, int fd, short events, int timeout_ms, struct error *error)
{
	struct pollfd watch[] = { { fd, events }, { http_hangup_fd(call), POLLRDHUP } };
	if (TEMP_FAILURE_RETRY(poll(watch, G_N_ELEMENTS(watch), timeout_ms)) < 0)
		return fail_errno(error, "wait for the server");
	return watch[1].revents ? fail_client_gone(error) : watch[0].revents;
}

char *proxy_edit(const struct http_proxy *proxy, header_editor *editor, const struct http_field *field)
{
	return editor ? editor(proxy->context, field->name, field->value) : g_strdup(field->value);
}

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
