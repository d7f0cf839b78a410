/*
 * libmicrohttpd's callbacks for one request, which start and resume its handler. All of this runs on the
 * connection's thread, off the fiber.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "http/call.h"

#define STREAM_BLOCK_BYTES ((size_t)64 * 1024)

static struct connection *connection_of(struct MHD_Connection *mhd)
{
	return MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* Starts or resumes the handler. The time that it takes does not count against the client's stall timeout. */
static void run_handler(struct http_call *call)
{
	struct connection *connection = call->connection;
	connection->stall_timeout_s = 0;
	if (call->started) {
		fiber_resume(connection->fiber);
	} else {
		call->started = true;
		fiber_start(connection->fiber, route_serve, call);
	}
	connection->waiting_since_us = clock_now_us();
	connection->stall_timeout_s = call->stall_timeout_s;
}

/* libmicrohttpd holds the headers back to share a packet with the body, which may be minutes away. */
static void flush_headers(int fd)
{
	const int off = 0, on = 1;
	setsockopt(fd, IPPROTO_TCP, TCP_CORK, &off, sizeof(off));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}

/* libmicrohttpd calls this only when everything that it returned before has been sent. */
static ssize_t on_stream_read(void *argument, uint64_t position G_GNUC_UNUSED, char *buffer, size_t capacity)
{
	struct http_call *call = argument;
	if (!call->stream.flowing)
		flush_headers(call->connection->fd);
	call->stream.flowing = true;

	if (call->stream.pending_size == 0)
		run_handler(call);
	if (!fiber_is_busy(call->connection->fiber)) {
		bool whole = !call->failed && call->stream.size == HTTP_SIZE_UNKNOWN;
		return whole ? MHD_CONTENT_READER_END_OF_STREAM : MHD_CONTENT_READER_END_WITH_ERROR;
	}

	size_t size = MIN(capacity, call->stream.pending_size);
	memcpy(buffer, call->stream.pending, size);
	call->stream.pending += size;
	call->stream.pending_size -= size;
	return (ssize_t)size;
}

static void release_bytes(void *bytes)
{
	g_bytes_unref(bytes);
}

static struct MHD_Response *stream_response_new(struct http_call *call)
{
	uint64_t size =
		call->stream.size == HTTP_SIZE_UNKNOWN ? MHD_SIZE_UNKNOWN : (uint64_t)call->stream.size;
	struct MHD_Response *response =
		MHD_create_response_from_callback(size, STREAM_BLOCK_BYTES, on_stream_read, call, NULL);
	/*
	 * Version 0.9.75 sends the final chunk even in reply to HEAD, and the client would take it for the
	 * start of its next reply. This closes the connection in place of chunking.
	 */
	if (response && size == MHD_SIZE_UNKNOWN && g_str_equal(call->method, "HEAD"))
		MHD_set_response_options(response, MHD_RF_HTTP_1_0_COMPATIBLE_STRICT, MHD_RO_END);
	return response;
}

static struct MHD_Response *whole_response_new(struct http_call *call)
{
	size_t size = 0;
	void *data = (void *)g_bytes_get_data(call->reply.bytes, &size);
	struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback_cls(
		size, data, release_bytes, call->reply.bytes);
	if (response)
		call->reply.bytes = NULL;
	return response;
}

static enum MHD_Result queue_reply(struct http_call *call)
{
	struct MHD_Response *response =
		call->stream.begun ? stream_response_new(call) : whole_response_new(call);
	if (!response)
		return MHD_NO;

	bool complete =
		!call->reply.type || MHD_add_response_header(response, "Content-Type", call->reply.type);
	for (const struct http_field *field = (void *)call->reply.headers->data; field->name; field++)
		complete = complete && MHD_add_response_header(response, field->name, field->value);
	if (call->connection->over_limit || call->server_stopping)
		complete = complete && MHD_add_response_header(response, "Connection", "close");

	enum MHD_Result result =
		complete ? MHD_queue_response(call->connection->mhd, call->reply.status, response) : MHD_NO;
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result run_handler_and_reply(struct http_call *call)
{
	run_handler(call);
	if (call->reply.upgraded)
		return MHD_NO;
	if (call->stream.begun)
		return queue_reply(call);
	if (fiber_is_busy(call->connection->fiber))
		return MHD_YES;
	if (call->body.ended)
		return queue_reply(call);
	early_reply_send(call);
	return MHD_NO;
}

void *exchange_on_target(void *unused G_GNUC_UNUSED, const char *target, struct MHD_Connection *mhd)
{
	struct connection *connection = connection_of(mhd);
	g_free(connection->target);
	connection->target = g_strdup(target ?: "");
	return NULL;
}

/*
 * Before 1.0, libmicrohttpd cuts the target at a raw NUL. It parses in place, so the cut shows as a gap
 * between the target and the version.
 */
static bool target_was_cut(const char *target, const char *url, const char *version)
{
	return MHD_VERSION < 0x01000000 && version != url + strlen(target) + 1;
}

static enum MHD_Result begin_call(struct connection *connection, const char *url, const char *method,
				  const char *version, void **slot)
{
	if (!connection->fiber)
		connection->fiber = fiber_new();
	if (!connection->fiber)
		return MHD_NO;
	connection->deadline_us = NO_DEADLINE;

	struct http_call *call = call_new(connection, method);
	*slot = call;
	call->is_http_1_0 = g_str_equal(version, MHD_HTTP_VERSION_1_0);
	call->bad_request_line = target_was_cut(connection->target, url, version);
	call->server_stopping = !connection_count_call(call, WAIT_GRACE);
	call->body.size = guard_body_size(call);

	/*
	 * A reply queued from this first callback closes the connection. Without a body the second callback
	 * follows at once, so wait for that.
	 */
	return call->body.size == 0 ? MHD_YES : run_handler_and_reply(call);
}

enum MHD_Result exchange_on_request(void *unused G_GNUC_UNUSED, struct MHD_Connection *mhd, const char *url,
				    const char *method, const char *version, const char *data, size_t *size,
				    void **slot)
{
	struct http_call *call = *slot;
	if (!call)
		return begin_call(connection_of(mhd), url, method, version, slot);
	/* A reply was queued, but libmicrohttpd dropped it because it is stopping. */
	if (call->started && (call->stream.begun || !fiber_is_busy(call->connection->fiber)))
		return MHD_NO;
	if (data && *size == 0)
		return MHD_YES;

	call->body.piece = data;
	call->body.piece_size = *size;
	call->body.received += (int64_t)*size;
	call->body.ended = !data;
	*size = 0;
	return run_handler_and_reply(call);
}

void http_forgo_grace(struct http_call *call)
{
	connection_count_call(call, WAIT_NOTHING);
}

void http_await_last_reply(struct http_call *call)
{
	connection_count_call(call, WAIT_LAST_REPLY);
}

static const char *method_label(const char *method)
{
	static const char *const known[] = { "GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS" };
	for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
		if (g_str_equal(method, known[i]))
			return known[i];
	return "OTHER";
}

static void report_request(const struct http_call *call, int status)
{
	const struct http_server_options *options = call->connection->options;
	const struct http_record record = {
		.method = method_label(call->method),
		.pattern = call->route ? call->route->pattern : "",
		.status = status,
		.duration_us = clock_now_us() - call->started_us,
	};
	if (options->on_request)
		options->on_request(options->context, &record);
}

void exchange_on_completed(void *unused G_GNUC_UNUSED, struct MHD_Connection *mhd G_GNUC_UNUSED, void **slot,
			   enum MHD_RequestTerminationCode code G_GNUC_UNUSED)
{
	struct http_call *call = g_steal_pointer(slot);
	if (!call)
		return;
	struct connection *connection = call->connection;
	bool paused = fiber_is_busy(connection->fiber);
	bool answered = call->started && (!paused || call->stream.begun);
	bool linger = call->reply.sent_early;

	call->gone = true;
	if (paused)
		fiber_resume(connection->fiber);
	report_request(call, answered ? call->reply.status : HTTP_STATUS_CLIENT_GONE);
	http_forgo_grace(call);
	call_free(call);

	if (linger)
		early_reply_linger(connection);
	connection->stall_timeout_s = 0;
	connection_expect_progress(connection);
}
