/*
 * Replies in the middle of an upload. libmicrohttpd cannot send those, so they are written straight to the
 * socket.
 */
#include <errno.h>
#include <poll.h>

#include "http/call.h"

#define SEND_TIMEOUT_MS 5000
#define LINGER_MS 5000

static bool wait_for(int fd, short events, int64_t deadline_us)
{
	struct pollfd watch = { .fd = fd, .events = events };
	return clock_now_us() < deadline_us &&
	       TEMP_FAILURE_RETRY(poll(&watch, 1, deadline_poll_ms(deadline_us))) > 0;
}

static GString *format_reply(const struct http_call *call)
{
	int status = call->reply.status;
	size_t size = 0;
	const char *body = g_bytes_get_data(call->reply.bytes, &size);

	GString *text = g_string_new(NULL);
	g_string_printf(text, "HTTP/1.1 %d %s\r\nConnection: close\r\n", status,
			MHD_get_reason_phrase_for(status));
	if (status != MHD_HTTP_NO_CONTENT)
		g_string_append_printf(text, "Content-Length: %zu\r\n", size);
	if (call->reply.type)
		g_string_append_printf(text, "Content-Type: %s\r\n", call->reply.type);
	for (const struct http_field *field = (void *)call->reply.headers->data; field->name; field++)
		g_string_append_printf(text, "%s: %s\r\n", field->name, field->value);
	g_string_append(text, "\r\n");
	if (!g_str_equal(call->method, "HEAD"))
		g_string_append_len(text, body, (gssize)size);
	return text;
}

void early_reply_send(struct http_call *call)
{
	g_autoptr(GString) text = format_reply(call);
	int64_t deadline_us = deadline_after_ms(SEND_TIMEOUT_MS);
	const struct transport client = connection_transport(call->connection);
	size_t done = 0;
	while (done < text->len && wait_for(call->connection->fd, POLLOUT, deadline_us)) {
		ssize_t sent = transport_send(&client, text->str + done, text->len - done);
		if (sent < 0 && errno != EAGAIN)
			return;
		done += MAX(sent, 0);
	}
	call->reply.sent_early = true;
}

/* Closing with input unread resets the connection, and a client that is still writing loses the reply. */
void early_reply_linger(const struct connection *connection)
{
	char discarded[64 * 1024];
	int64_t deadline_us = deadline_after_ms(LINGER_MS);
	shutdown(connection->fd, SHUT_WR);
	while (wait_for(connection->fd, POLLIN, deadline_us))
		if (recv(connection->fd, discarded, sizeof(discarded), MSG_DONTWAIT) <= 0)
			return;
}
