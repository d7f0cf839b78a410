#include "http/round_trip.h"

#include <errno.h>
#include <http_parser.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"

struct reply_reader {
	struct round_trip *trip;
	GString *body;
	bool is_complete;
};

static int wait_for(int fd, short events, int64_t deadline_us, struct error *error)
{
	if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, events }, 1, deadline_poll_ms(deadline_us))) > 0)
		return 0;
	return fail(error, ERROR_TIMEOUT, "no reply came in time");
}

static int send_request(const struct round_trip *trip, const struct transport *server, struct error *error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_string_printf(text, "%s %s HTTP/1.1\r\n%sContent-Length: %zu\r\n\r\n", trip->method, trip->target,
			trip->headers, trip->body_size);
	g_string_append_len(text, trip->body ?: "", (gssize)trip->body_size);
	for (size_t done = 0; done < text->len;) {
		ssize_t sent = transport_send(server, text->str + done, text->len - done);
		if (sent >= 0)
			done += sent;
		else if (errno != EAGAIN)
			return fail_errno(error, "send the request");
		else if (wait_for(server->fd, POLLOUT, trip->deadline_us, error) < 0)
			return -1;
	}
	return 0;
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
	const struct reply_reader *reader = parser->data;
	g_string_append_len(reader->body, data, (gssize)size);
	return reader->body->len > reader->trip->reply_limit_bytes;
}

static int on_end(http_parser *parser)
{
	struct reply_reader *reader = parser->data;
	reader->trip->status = parser->status_code;
	reader->trip->is_reusable = http_should_keep_alive(parser);
	reader->is_complete = true;
	return 1; /* which stops the parser */
}

static int receive_reply(struct reply_reader *reader, const struct transport *server, struct error *error)
{
	static const http_parser_settings callbacks = { .on_body = on_body, .on_message_complete = on_end };
	http_parser parser = { .data = reader };
	http_parser_init(&parser, HTTP_RESPONSE);
	char buffer[16 * 1024];
	while (wait_for(server->fd, POLLIN, reader->trip->deadline_us, error) == 0) {
		ssize_t size = transport_receive(server, buffer, sizeof(buffer));
		if (size < 0 && errno == EAGAIN)
			continue;
		if (size < 0)
			return fail_errno(error, "read the reply");
		http_parser_execute(&parser, &callbacks, buffer, size);
		if (reader->is_complete)
			return 0;
		if (size == 0 || parser.http_errno != HPE_OK)
			return fail(error, ERROR_UNAVAILABLE, "the reply is cut short, too long or not HTTP");
	}
	return -1;
}

GString *round_trip_run(struct round_trip *trip, const struct transport *server, struct error *error)
{
	g_autoptr(GString) body = g_string_new(NULL);
	if (send_request(trip, server, error) < 0 ||
	    receive_reply(&(struct reply_reader){ trip, body }, server, error) < 0)
		return NULL;
	return g_steal_pointer(&body);
}
