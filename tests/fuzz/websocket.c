/*
 * The WebSocket wrapper. The input is 'c' for a client's end or 's' for a server's, then what the peer sends.
 */
#include "http/websocket.h"

#include <fcntl.h>
#include <string.h>

#include "fuzz.h"
#include "http/wire.h"

enum {
	LIMIT_BYTES = 300
};

struct peer {
	struct cutter cutter;
	struct input piece;
	bool paused;
	GString *received;
};

/* Between pieces there is a moment with nothing to read. */
static ssize_t receive(void *context, char *buffer, size_t capacity)
{
	struct peer *peer = context;
	if (peer->piece.size == 0) {
		peer->paused = !peer->paused;
		if (peer->paused)
			return 0;
		peer->piece = cutter_next(&peer->cutter);
	}
	struct input given = take_bytes(&peer->piece, capacity);
	memcpy(buffer, given.data, given.size);
	return given.size ? (ssize_t)given.size : -1;
}

static ssize_t send_some(void *context, const char *data, size_t size)
{
	struct peer *peer = context;
	size = MIN(size, 100);
	g_string_append_len(peer->received, data, (gssize)size);
	return (ssize_t)size;
}

static struct websocket *open_to(struct peer *peer, bool is_client)
{
	static int ready_fd;
	ready_fd = ready_fd ?: open("/dev/null", O_WRONLY | O_CLOEXEC);
	return websocket_new(&(struct wire){ ready_fd, peer, receive, send_some }, is_client, LIMIT_BYTES, 1);
}

struct reader {
	bool is_client;
	int close_code; /* or 0 for any: how wslay checks a reason's UTF-8 depends on where a read ends */
};

static GString *transcribe_messages(struct cutter cutter, const void *context)
{
	const struct reader *reader = context;
	GString *transcript = g_string_new(NULL);
	g_autoptr(GString) received = g_string_new(NULL);
	struct peer peer = { .cutter = cutter, .received = received };
	cleanup_websocket struct websocket *socket = open_to(&peer, reader->is_client);
	struct websocket_message message;
	struct error error;
	for (int status; (status = websocket_receive(socket, &message, -1, 0, &error)) >= 0;) {
		if (status == 0)
			continue;
		g_assert_true(message.size <= LIMIT_BYTES && message.data[message.size] == '\0');
		g_assert_true(!message.is_text || text_is_valid(message.data, message.size));
		transcript_add(g_string_append_c(transcript, message.is_text ? 't' : 'b'), message.data,
			       message.size);
	}
	g_assert_cmpint(error.kind, ==, ERROR_CANCELLED);
	g_assert_true(!reader->close_code || websocket_close_code(socket) == reader->close_code);
	return transcript;
}

static void assert_round_trip(struct input message, bool is_client)
{
	g_autoptr(GString) sent = g_string_new(NULL);
	g_autoptr(GString) expected = g_string_new(NULL);
	struct peer peer = { .cutter = cutter_whole((struct input){ "" }), .received = sent };
	struct websocket *socket = open_to(&peer, !is_client);
	struct error error;
	bool is_text = text_is_valid(message.data, message.size);
	g_assert_true((is_text ? websocket_send_text(socket, message.data, message.size, &error)
			       : websocket_send_binary(socket, message.data, message.size, &error)) == 0);
	websocket_free(socket);

	transcript_add(g_string_append_c(expected, is_text ? 't' : 'b'), message.data, message.size);
	g_autoptr(GString) read = transcribe_messages(cutter_whole((struct input){ sent->str, sent->len }),
						      &(struct reader){ is_client, WEBSOCKET_GOING_AWAY });
	g_assert_true(g_string_equal(read, expected));
}

void fuzz_one(struct input input)
{
	bool is_client = take_byte(&input) == 'c';
	g_string_free(transcribe_however_cut(transcribe_messages, input, &(struct reader){ is_client }),
		      TRUE);
	assert_round_trip(take_bytes(&input, LIMIT_BYTES), is_client);
}
