#include "http/websocket.h"

#include <poll.h>
#include <sys/random.h>
#include <wslay/wslay.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/reservation.h"
#include "http/wire.h"

enum {
	CLOSE_WAIT_MS = 2000,
	CONTROL_HEAD_BYTES = 6,
	REASON_LIMIT_BYTES = 123
};

struct websocket {
	struct wire wire;
	wslay_event_context_ptr frames;
	int64_t stall_timeout_ms;
	bool broken;
	GQueue queue; /* of struct queued_message */
	struct queued_message *last_returned;

	size_t incoming_bytes; /* read since the last message */
	struct reservation memory;
	bool out_of_memory; /* @memory_error says why */
	struct error memory_error;
};

struct queued_message {
	bool is_text;
	size_t size;
	char data[];
};

static ssize_t to_wslay_result(struct websocket *socket, ssize_t moved)
{
	if (moved <= 0)
		wslay_event_set_error(socket->frames,
				      moved == 0 ? WSLAY_ERR_WOULDBLOCK : WSLAY_ERR_CALLBACK_FAILURE);
	return moved ?: -1;
}

/* Reading stops while a message or a pong waits, so a peer cannot make either queue grow. */
static ssize_t on_receive(wslay_event_context_ptr frames, uint8_t *buffer, size_t capacity,
			  int flags G_GNUC_UNUSED, void *context)
{
	struct websocket *socket = context;
	if (socket->queue.length > 0 || wslay_event_want_write(frames))
		return to_wslay_result(socket, 0);
	/* A message is held twice as its pieces are joined. */
	if (socket->out_of_memory ||
	    reservation_raise(&socket->memory, 2 * socket->incoming_bytes, &socket->memory_error) < 0) {
		socket->out_of_memory = true;
		return to_wslay_result(socket, 0);
	}
	ssize_t size = socket->wire.receive(socket->wire.context, (char *)buffer, capacity);
	socket->incoming_bytes += (size_t)MAX(size, 0);
	return to_wslay_result(socket, size);
}

static ssize_t on_send(wslay_event_context_ptr frames G_GNUC_UNUSED, const uint8_t *data, size_t size,
		       int flags G_GNUC_UNUSED, void *context)
{
	struct websocket *socket = context;
	return to_wslay_result(socket, socket->wire.send(socket->wire.context, (const char *)data, size));
}

static int on_mask(wslay_event_context_ptr frames G_GNUC_UNUSED, uint8_t *mask, size_t size,
		   void *context G_GNUC_UNUSED)
{
	return getrandom(mask, size, 0) == (ssize_t)size ? 0 : -1;
}

static void on_message(wslay_event_context_ptr frames G_GNUC_UNUSED,
		       const struct wslay_event_on_msg_recv_arg *message, void *context)
{
	struct websocket *socket = context;
	if (wslay_is_ctrl_frame(message->opcode)) {
		socket->incoming_bytes -=
			MIN(socket->incoming_bytes, CONTROL_HEAD_BYTES + message->msg_length);
		return;
	}
	socket->incoming_bytes = 0;

	struct queued_message *queued = g_malloc0(sizeof(*queued) + message->msg_length + 1);
	queued->is_text = message->opcode == WSLAY_TEXT_FRAME;
	queued->size = message->msg_length;
	if (queued->size > 0)
		memcpy(queued->data, message->msg, queued->size);
	g_queue_push_tail(&socket->queue, queued);
}

struct websocket *websocket_new(const struct wire *wire, bool is_client, size_t limit_bytes,
				unsigned stall_timeout_s)
{
	static const struct wslay_event_callbacks callbacks = {
		.recv_callback = on_receive,
		.send_callback = on_send,
		.genmask_callback = on_mask,
		.on_msg_recv_callback = on_message,
	};
	struct websocket *socket = g_new0(struct websocket, 1);
	socket->wire = *wire;
	socket->stall_timeout_ms = (int64_t)stall_timeout_s * 1000;
	if ((is_client ? wslay_event_context_client_init
		       : wslay_event_context_server_init)(&socket->frames, &callbacks, socket) != 0)
		g_error("out of memory");
	wslay_event_config_set_max_recv_msg_length(socket->frames, limit_bytes);
	return socket;
}

static int fail_closed(struct error *error)
{
	return fail(error, ERROR_CANCELLED, "the WebSocket has closed");
}

static int flush_frames(struct websocket *socket, struct error *error)
{
	while (!socket->broken) {
		socket->broken = wslay_event_send(socket->frames) != 0;
		if (!socket->broken && !wslay_event_want_write(socket->frames))
			return 0;
		struct pollfd watch = { .fd = socket->wire.fd, .events = POLLOUT };
		int timeout_ms = deadline_poll_ms(deadline_after_ms(socket->stall_timeout_ms));
		socket->broken = socket->broken || TEMP_FAILURE_RETRY(poll(&watch, 1, timeout_ms)) <= 0;
	}
	return fail_closed(error);
}

/* Reads until a message is whole or the wire is empty. TLS may hold bytes that poll cannot see. */
static void read_frames(struct websocket *socket, int64_t deadline_us)
{
	struct error ignored;
	bool answering = true;
	while (answering && !socket->broken && socket->queue.length == 0) {
		socket->broken = wslay_event_recv(socket->frames) != 0;
		answering = !socket->broken && wslay_event_want_write(socket->frames) &&
			    flush_frames(socket, &ignored) == 0 &&
			    (deadline_us == 0 || clock_now_us() < deadline_us);
	}
}

int websocket_receive(struct websocket *socket, struct websocket_message *message, int wake_fd,
		      int64_t deadline_us, struct error *error)
{
	for (;;) {
		read_frames(socket, deadline_us);
		if (socket->queue.length > 0) {
			g_free(socket->last_returned);
			const struct queued_message *next = socket->last_returned =
				g_queue_pop_head(&socket->queue);
			*message = (struct websocket_message){ next->is_text, next->data, next->size };
			return 1;
		}
		if (socket->out_of_memory) {
			*error = socket->memory_error;
			return -1;
		}
		if (socket->broken || !wslay_event_want_read(socket->frames))
			return fail_closed(error);
		if (clock_now_us() >= deadline_us)
			return 0;

		struct pollfd watch[] = { { socket->wire.fd, POLLIN }, { wake_fd, POLLIN } };
		if (TEMP_FAILURE_RETRY(poll(watch, LENGTH(watch), deadline_poll_ms(deadline_us))) < 0)
			return fail_errno(error, "wait for a WebSocket message");
		if (watch[1].revents)
			return 0;
	}
}

int websocket_fd(const struct websocket *socket)
{
	return socket->wire.fd;
}

static int send_message(struct websocket *socket, uint8_t opcode, const void *data, size_t size,
			struct error *error)
{
	const struct wslay_event_msg message = { opcode, data, size };
	if (socket->broken || wslay_event_queue_msg(socket->frames, &message) != 0)
		return fail_closed(error);
	return flush_frames(socket, error);
}

int websocket_send_text(struct websocket *socket, const char *text, size_t size, struct error *error)
{
	return send_message(socket, WSLAY_TEXT_FRAME, text, size, error);
}

int websocket_send_binary(struct websocket *socket, const void *data, size_t size, struct error *error)
{
	return send_message(socket, WSLAY_BINARY_FRAME, data, size, error);
}

int websocket_send_json(struct websocket *socket, json_t *value, struct error *error)
{
	cleanup_free char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(value);
	if (!text)
		return fail(error, ERROR_INTERNAL, "the message cannot be written as JSON");
	return websocket_send_text(socket, text, strlen(text), error);
}

void websocket_close(struct websocket *socket, int code, const char *reason)
{
	const char *end = reason = reason ?: "";
	g_utf8_validate_len(reason, strnlen(reason, REASON_LIMIT_BYTES), &end);
	struct error ignored;
	if (socket->broken ||
	    wslay_event_queue_close(socket->frames, code, (const uint8_t *)reason, end - reason) != 0 ||
	    flush_frames(socket, &ignored) < 0)
		return;

	/*
	 * Hanging up with input unread would reset the connection, and the peer could lose our last frames.
	 */
	struct websocket_message late;
	int64_t deadline_us = deadline_after_ms(CLOSE_WAIT_MS);
	while (websocket_receive(socket, &late, -1, deadline_us, &ignored) > 0 &&
	       clock_now_us() < deadline_us)
		continue;
}

int websocket_close_code(const struct websocket *socket)
{
	return wslay_event_get_status_code_received(socket->frames);
}

void websocket_free(struct websocket *socket)
{
	if (!socket)
		return;
	if (!socket->broken && wslay_event_queue_close(socket->frames, WEBSOCKET_GOING_AWAY, NULL, 0) == 0)
		wslay_event_send(socket->frames);
	wslay_event_context_free(socket->frames);
	if (socket->wire.close)
		socket->wire.close(socket->wire.context);
	g_queue_clear_full(&socket->queue, g_free);
	g_free(socket->last_returned);
	reservation_release(&socket->memory);
	g_free(socket);
}
