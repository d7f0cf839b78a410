/*
 * Reads the event-stream format of the HTML standard. It never reconnects, so "id" and "retry" are ignored.
 */
#include "http/client.h"

#define BOM "\xEF\xBB\xBF"

struct event_reader {
	const struct http_request *request;
	http_event_handler *handler;
	GString *line, *name, *data;
	bool after_cr, past_first_line;
};

static int dispatch_event(struct event_reader *reader, struct error *error)
{
	int result = 0;
	if (reader->data->len > 0) {
		g_string_truncate(reader->data, reader->data->len - 1);
		result = reader->handler(reader->request->context,
					 reader->name->len ? reader->name->str : "message", reader->data->str,
					 error);
	}
	g_string_truncate(reader->name, 0);
	g_string_truncate(reader->data, 0);
	return result;
}

static int parse_line(struct event_reader *reader, char *line, struct error *error)
{
	if (!reader->past_first_line && g_str_has_prefix(line, BOM))
		line += strlen(BOM);
	reader->past_first_line = true;
	if (!*line)
		return dispatch_event(reader, error);

	char *value = strchrnul(line, ':');
	if (*value)
		*value++ = '\0';
	value += *value == ' ';
	if (g_str_equal(line, "event"))
		g_string_assign(reader->name, value);
	else if (g_str_equal(line, "data"))
		g_string_append_c(g_string_append(reader->data, value), '\n');
	return 0;
}

static int parse_piece(void *argument, const void *data, size_t size, struct error *error)
{
	struct event_reader *reader = argument;
	size_t limit_bytes = reader->request->reply_limit_bytes ?: HTTP_DEFAULT_REPLY_LIMIT_BYTES;
	for (const char *at = data, *end = at + size; at < end; at++) {
		bool completes_crlf = reader->after_cr && *at == '\n';
		reader->after_cr = *at == '\r';
		if (completes_crlf)
			continue;
		if (*at == '\r' || *at == '\n') {
			if (parse_line(reader, reader->line->str, error) < 0)
				return -1;
			g_string_truncate(reader->line, 0);
		} else if (reader->line->len + reader->data->len < limit_bytes) {
			g_string_append_c(reader->line, *at);
		} else {
			return fail(error, ERROR_TOO_LARGE, "an event is over the limit of %zu bytes",
				    limit_bytes);
		}
	}
	return 0;
}

static int forward_approval(void *argument, const struct sockaddr *address, struct error *error)
{
	const struct http_request *request = ((struct event_reader *)argument)->request;
	return request->approve ? request->approve(request->context, address, error) : 0;
}

int http_fetch_events(const struct http_request *request, http_event_handler *handler,
		      struct http_response *response, struct error *error)
{
	g_autoptr(GString) line = g_string_new(NULL);
	g_autoptr(GString) name = g_string_new(NULL);
	g_autoptr(GString) data = g_string_new(NULL);
	struct event_reader reader = {
		.request = request, .handler = handler, .line = line, .name = name, .data = data
	};

	struct http_request streamed = *request;
	streamed.sink = parse_piece;
	streamed.approve = forward_approval;
	streamed.context = &reader;
	return http_fetch(&streamed, response, error);
}
