#include "api/rest/run_stream.h"

static int ensure_begun(struct run_stream *stream, struct error *error)
{
	stream->broken |= !stream->begun && http_events_begin(stream->call, error) < 0;
	stream->begun = true;
	return stream->broken ? fail(error, ERROR_CANCELLED, "the client has gone") : 0;
}

/* Takes over @data. */
static int send_event(struct run_stream *stream, const char *name, json_t *data)
{
	struct error error;
	g_autoptr(json_t) owned = data;
	if (ensure_begun(stream, &error) == 0)
		stream->broken = rest_send_event(stream->call, name, g_steal_pointer(&owned), &error) < 0;
	return stream->broken ? -1 : 0;
}

static int send_held(struct run_stream *stream, enum stream which, size_t size)
{
	GString *held = stream->held[which];
	if (size == 0)
		return 0;
	json_t *data = json_pack("{so}", "text", text_to_json(held->str, size));
	if (!text_is_valid(held->str, size)) {
		g_autofree char *encoded = g_base64_encode((const guchar *)held->str, size);
		json_object_set_new(data, "base64", json_string_nocheck(encoded));
	}
	g_string_erase(held, 0, (gssize)size);
	return send_event(stream, which == STREAM_STDOUT ? "stdout" : "stderr", data);
}

static void on_start(void *user, pid_t pid)
{
	send_event(user, "start", json_pack("{si}", "pid", (int)pid));
}

static int on_output(void *user, enum stream which, const char *bytes, size_t size)
{
	struct run_stream *stream = user;
	GString *held = g_string_append_len(stream->held[which], bytes, (gssize)size);
	return send_held(stream, which, text_whole_length(held->str, held->len));
}

/* The result accepts only a few known types of event, so sandboxed code cannot choose this event's name. */
static void on_event(void *user, json_t *event)
{
	send_event(user, json_string_value(json_object_get(event, "type")), json_incref(event));
}

static int on_quiet(void *user)
{
	struct error error;
	struct run_stream *stream = user;
	if (ensure_begun(stream, &error) == 0)
		stream->broken = http_events_keep_alive(stream->call, &error) < 0;
	return stream->broken ? -1 : 0;
}

void run_stream_attach(struct run_stream *stream, struct http_call *call, struct run_io *io)
{
	*stream = (struct run_stream){ .call = call, .held = { g_string_new(NULL), g_string_new(NULL) } };
	io->on_start = on_start;
	io->on_output = on_output;
	io->on_event = on_event;
	io->on_quiet = on_quiet;
	io->user = stream;
}

int run_stream_finish(struct run_stream *stream, const struct run_result *result, struct error *error)
{
	if (!result && !stream->begun)
		return -1;
	for (enum stream which = STREAM_STDOUT; which <= STREAM_STDERR; which++)
		send_held(stream, which, stream->held[which]->len);
	if (result)
		send_event(stream, "result", run_result_to_json(result));
	else
		send_event(stream, "failure", rest_error_to_json(error));
	return ensure_begun(stream, error);
}

void run_stream_clear(struct run_stream *stream)
{
	for (enum stream which = STREAM_STDOUT; which <= STREAM_STDERR; which++)
		if (stream->held[which])
			g_string_free(stream->held[which], TRUE);
}
