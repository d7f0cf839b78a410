/* Reading a request's body, from the handler's fiber. */
#include <inttypes.h>

#include "http/call.h"
#include "util/json_text.h"

/* Discarding an unread body up to this size is cheaper than making the client connect again. */
#define SHORT_BODY_BYTES ((int64_t)64 * 1024)

int64_t http_body_size(const struct http_call *call)
{
	return call->body.size;
}

ssize_t http_body_next(struct http_call *call, const void **data, struct error *error)
{
	if (call->body.rewound) {
		size_t size = 0;
		call->body.rewound = false;
		*data = g_bytes_get_data(call->body.peeked, &size);
		return (ssize_t)size;
	}
	if (!call->body.ended && !call->gone)
		fiber_yield(call->connection->fiber);
	if (call->body.ended)
		return 0;
	if (call->gone)
		return fail(error, ERROR_CANCELLED, "the upload broke off after %" PRId64 " bytes",
			    call->body.received);
	*data = call->body.piece;
	return (ssize_t)call->body.piece_size;
}

static int fail_too_large(struct http_call *call, int64_t limit_bytes, struct error *error)
{
	call->body.refused = true;
	return fail(error, ERROR_TOO_LARGE, "the request body is over the limit of %" PRId64 " bytes",
		    limit_bytes);
}

int http_body_to_sink(struct http_call *call, int64_t limit_bytes, http_sink *sink, void *context,
		      struct error *error)
{
	if (call->body.size > limit_bytes)
		return fail_too_large(call, limit_bytes, error);
	for (;;) {
		const void *data = NULL;
		ssize_t size = http_body_next(call, &data, error);
		if (size <= 0)
			return (int)size;
		if (call->body.received > limit_bytes)
			return fail_too_large(call, limit_bytes, error);
		if (sink(context, data, size, error) < 0)
			return -1;
	}
}

struct collector {
	struct http_call *call;
	GString *text;
};

/*
 * Reserves for what has arrived, not for Content-Length, so that a client which sends nothing holds nothing.
 */
static int collect_piece(void *context, const void *data, size_t size, struct error *error)
{
	struct collector *collector = context;
	if (http_reserve(collector->call, collector->text->len + size, error) < 0)
		return -1;
	g_string_append_len(collector->text, data, (gssize)size);
	return 0;
}

GBytes *http_body_bytes(struct http_call *call, int64_t limit_bytes, struct error *error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	if (http_body_to_sink(call, limit_bytes, collect_piece, &(struct collector){ call, text }, error) < 0)
		return NULL;
	return g_string_free_to_bytes(g_steal_pointer(&text));
}

GBytes *http_body_peek(struct http_call *call, int64_t limit_bytes, struct error *error)
{
	if (!call->body.peeked)
		call->body.peeked = http_body_bytes(call, limit_bytes, error);
	call->body.rewound = call->body.peeked != NULL;
	return call->body.peeked;
}

json_t *http_parse_json(struct http_call *call, const char *text, size_t size, struct error *error)
{
	json_t *value = json_text_parse(text, size, error);
	if (value && http_reserve(call, size + json_footprint(value), error) < 0)
		g_clear_pointer(&value, json_decref);
	return value;
}

json_t *http_body_json(struct http_call *call, int64_t limit_bytes, struct error *error)
{
	g_autoptr(GBytes) bytes = http_body_bytes(call, limit_bytes, error);
	if (!bytes)
		return NULL;
	size_t size = 0;
	const char *text = g_bytes_get_data(bytes, &size);
	return size == 0 ? json_object() : http_parse_json(call, text, size, error);
}

/* The client may be unauthenticated, so it gets a fixed time, which progress does not extend. */
int body_discard(struct http_call *call, struct error *error)
{
	const void *data = NULL;
	ssize_t size = 1;
	connection_expect_progress(call->connection);
	while (size > 0)
		size = http_body_next(call, &data, error);
	call->connection->deadline_us = NO_DEADLINE;
	return (int)size;
}

void body_discard_if_short(struct http_call *call)
{
	bool awaits_continue = call->body.received == 0 && http_header(call, "Expect");
	if (call->body.ended || call->body.refused || call->body.size == HTTP_SIZE_UNKNOWN || awaits_continue)
		return;
	struct error ignored;
	if (call->body.size - call->body.received <= SHORT_BODY_BYTES && !call->connection->over_limit)
		body_discard(call, &ignored);
}
