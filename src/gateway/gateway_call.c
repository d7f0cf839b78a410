#include "gateway/gateway_call.h"

#include <inttypes.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/layout.h"

enum {
	HEAD_MAX_BYTES = 32 << 10,
	HEAD_MAX_LINES = 256,
	HEAD_TIMEOUT_MS = 10000,
	STALL_TIMEOUT_MS = 60000,
	LINGER_MS = 1000
};

#define HEAD_END "\r\n\r\n"

struct gateway_call *gateway_call_new(struct gateway_client *client, int fd)
{
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	struct gateway_call *call = g_new(struct gateway_call, 1);
	*call = (struct gateway_call){ .client = client, .fd = fd, .method = "" };
	return call;
}

void gateway_call_free(struct gateway_call *call)
{
	/* Closing on an unread body would reset the connection, and the reply could be lost. */
	if (call->lines && call->replying && shutdown(call->fd, SHUT_WR) == 0) {
		int64_t deadline_us = deadline_after_ms(LINGER_MS);
		char unread[16384];
		while (clock_now_us() < deadline_us &&
		       gateway_client_wait(call->client, call->fd, POLLIN, deadline_us) &&
		       recv(call->fd, unread, sizeof(unread), MSG_TRUNC) > 0)
			continue;
	}
	close_fd(&call->fd);
	g_strfreev(call->lines);
	g_free(call);
}

/*
 * Reads no byte past the head. Returns its size without HEAD_END: 0 if it is too long, and -1 if it never
 * came.
 */
static ssize_t receive_head(const struct gateway_call *call, char *head)
{
	int64_t deadline_us = deadline_after_ms(HEAD_TIMEOUT_MS);
	for (size_t size = 0; size < HEAD_MAX_BYTES;) {
		if (!gateway_client_wait(call->client, call->fd, POLLIN, deadline_us))
			return -1;
		ssize_t seen = recv(call->fd, head + size, HEAD_MAX_BYTES - size, MSG_PEEK);
		if (seen <= 0)
			return -1;
		const char *end = memmem(head, size + (size_t)seen, HEAD_END, strlen(HEAD_END));
		size_t wanted = end ? (size_t)(end - head) + strlen(HEAD_END) - size : (size_t)seen;
		if (recv(call->fd, head + size, wanted, 0) != (ssize_t)wanted)
			return -1;
		if (end)
			return end - head;
		size += wanted;
	}
	return 0;
}

static bool split_request_line(struct gateway_call *call)
{
	for (char **line = call->lines; *line; line++)
		if (strpbrk(*line, "\r\n"))
			return false;
	char *rest = call->lines[0];
	if (!rest)
		return false;
	call->method = strsep(&rest, " ");
	call->target = strsep(&rest, " ");
	call->version = rest;
	return rest && (g_str_equal(rest, "HTTP/1.1") || g_str_equal(rest, "HTTP/1.0"));
}

bool gateway_call_read_head(struct gateway_call *call)
{
	g_autofree char *head = g_malloc(HEAD_MAX_BYTES);
	ssize_t size = receive_head(call, head);
	if (size < 0)
		return false;
	head[size] = '\0';
	/* Any further lines stay joined to the last, which is then refused. */
	call->lines = g_strsplit(head, "\r\n", HEAD_MAX_LINES);
	if (strlen(head) != (size_t)size || !split_request_line(call)) {
		gateway_call_refuse(
			call, 400,
			"The sandbox's proxy takes HTTP/1 requests with a head of at most %d KiB and %d lines.",
			HEAD_MAX_BYTES >> 10, HEAD_MAX_LINES);
		return false;
	}
	/* Some clients ask a proxy even for its own pages. */
	if (g_str_has_prefix(call->target, SANDBOX_PROXY_URL "/"))
		call->target += strlen(SANDBOX_PROXY_URL);
	return true;
}

const char *header_value(const char *line, const char *name)
{
	size_t length = strlen(name);
	if (g_ascii_strncasecmp(line, name, length) != 0 || line[length] != ':')
		return NULL;
	return line + length + 1 + strspn(line + length + 1, " \t");
}

bool socket_send_all(const struct gateway_client *client, int fd, const void *data, size_t size)
{
	for (const char *next = data; size > 0;) {
		if (!gateway_client_wait(client, fd, POLLOUT, deadline_after_ms(STALL_TIMEOUT_MS)))
			return false;
		ssize_t sent = send(fd, next, size, MSG_NOSIGNAL);
		if (sent < 0 && errno != EAGAIN)
			return false;
		next += MAX(sent, 0);
		size -= (size_t)MAX(sent, 0);
	}
	return true;
}

static bool send_body(const struct gateway_call *call, const void *data, size_t size)
{
	return g_str_equal(call->method, "HEAD") || socket_send_all(call->client, call->fd, data, size);
}

static bool send_chunk(const struct gateway_call *call, const void *data, size_t size)
{
	g_autoptr(GString) chunk = g_string_new(NULL);
	g_string_printf(chunk, "%zx\r\n", size);
	g_string_append(g_string_append_len(chunk, data, (gssize)size), "\r\n");
	return send_body(call, chunk->str, chunk->len);
}

bool gateway_call_write(const struct gateway_call *call, const void *data, size_t size)
{
	return size == 0 || (call->is_chunked ? send_chunk : send_body)(call, data, size);
}

bool gateway_call_end_reply(const struct gateway_call *call)
{
	return !call->is_chunked || send_chunk(call, "", 0);
}

bool gateway_call_begin_reply(struct gateway_call *call, int status, const char *type, int64_t size)
{
	/* Nothing may be cached, since sealed URLs last only as long as the engine. */
	g_autoptr(GString) head = g_string_new(NULL);
	g_string_printf(
		head,
		"HTTP/1.1 %d %s\r\nContent-Type: %s\r\nCache-Control: no-store\r\nConnection: close\r\n",
		status, status == 200 ? "OK" : "Not served by Sandlot", type);
	if (size >= 0)
		g_string_append_printf(head, "Content-Length: %" PRId64 "\r\n", size);
	call->is_chunked = size < 0 && g_str_equal(call->version, "HTTP/1.1");
	g_string_append(head, call->is_chunked ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
	call->replying = true;
	return socket_send_all(call->client, call->fd, head->str, head->len);
}

void gateway_call_reply(struct gateway_call *call, int status, const char *type, const char *body,
			size_t size)
{
	if (gateway_call_begin_reply(call, status, type, (int64_t)size))
		gateway_call_write(call, body, size);
}

void gateway_call_abort(struct gateway_call *call)
{
	setsockopt(call->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
	close_fd(&call->fd);
}

void gateway_call_refuse(struct gateway_call *call, int status, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *sentence = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	gateway_client_send_hint(call->client, sentence, status == 403 ? &call->remedy : NULL);
	if (call->replying) {
		gateway_call_abort(call);
		return;
	}
	g_autofree char *line = g_strconcat(sentence, "\n", NULL);
	gateway_call_reply(call, status, "text/plain; charset=utf-8", line, strlen(line));
}
