/* Replies that are sent while the handler runs. Each yield lets exchange.c send what is pending. */
#include <poll.h>

#include "http/call.h"

int http_stream_begin(struct http_call *call, int status, const char *type, int64_t size, struct error *error)
{
	if (call->stream.begun)
		return fail(error, ERROR_INTERNAL, "the stream has already begun");
	if (body_discard(call, error) < 0)
		return -1;

	reply_set(call, status, type, NULL);
	call->stream.begun = true;
	call->stream.size = size;
	fiber_yield(call->connection->fiber);
	return call->gone && size != 0 ? fail_client_gone(error) : 0;
}

/* The first write to a closed connection succeeds, so only a poll shows a hang-up at once. */
static bool has_hung_up(const struct http_call *call)
{
	struct pollfd watch = { .fd = http_hangup_fd(call), .events = POLLRDHUP };
	return call->gone || poll(&watch, 1, 0) > 0;
}

int http_stream_write(struct http_call *call, const void *data, size_t size, struct error *error)
{
	if (!call->stream.begun)
		return fail(error, ERROR_INTERNAL, "the stream has not begun");
	if (size == 0)
		return 0;
	call->stream.written += (int64_t)size;
	if (call->stream.size != HTTP_SIZE_UNKNOWN && call->stream.written > call->stream.size)
		return fail(error, ERROR_INTERNAL, "the stream is longer than it was declared to be");
	if (has_hung_up(call))
		return fail_client_gone(error);

	call->stream.pending = data;
	call->stream.pending_size = size;
	fiber_yield(call->connection->fiber);

	/* The last byte of a stream of known size completes the request. */
	bool finished = call->stream.written == call->stream.size && call->stream.pending_size == 0;
	return call->gone && !finished ? fail_client_gone(error) : 0;
}

int http_events_begin(struct http_call *call, struct error *error)
{
	if (http_reply_header(call, "Cache-Control", "no-cache", error) < 0 ||
	    http_reply_header(call, "X-Accel-Buffering", "no", error) < 0)
		return -1;
	return http_stream_begin(call, MHD_HTTP_OK, "text/event-stream", HTTP_SIZE_UNKNOWN, error);
}

int http_events_send(struct http_call *call, const char *name, const char *data, struct error *error)
{
	if (name && strpbrk(name, "\r\n"))
		return fail(error, ERROR_INVALID, "an event's name must be one line");

	g_autoptr(GString) text = g_string_new(NULL);
	if (name)
		g_string_printf(text, "event: %s\n", name);
	for (;;) {
		size_t length = strcspn(data, "\r\n");
		g_string_append(text, "data: ");
		g_string_append_len(text, data, (gssize)length);
		g_string_append_c(text, '\n');
		data += length;
		if (!*data)
			break;
		data += data[0] == '\r' && data[1] == '\n' ? 2 : 1;
	}
	g_string_append_c(text, '\n');
	return http_stream_write(call, text->str, text->len, error);
}

int http_events_keep_alive(struct http_call *call, struct error *error)
{
	static const char comment[] = ":\n\n";
	return http_stream_write(call, comment, strlen(comment), error);
}
