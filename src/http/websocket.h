/*
 * WebSockets, at either end, as straight-line code. Pings are answered, and fragments joined, while the owner
 * waits in websocket_receive(). One thread at a time may use a socket; an accepted one belongs to its call.
 *
 * Functions fail with ERROR_CANCELLED once the peer has closed, gone, or broken the protocol.
 */
#pragma once

#include "http/client.h"

enum {
	WEBSOCKET_NORMAL = 1000,
	WEBSOCKET_GOING_AWAY = 1001,
	WEBSOCKET_PROTOCOL_ERROR = 1002,
	WEBSOCKET_NO_CLOSE_FRAME = 1006,
	WEBSOCKET_POLICY_VIOLATION = 1008,
	WEBSOCKET_INTERNAL_ERROR = 1011,
};

struct websocket;

struct websocket_message {
	bool is_text;     /* then it is valid UTF-8 */
	const char *data; /* a NUL follows; valid until the next receive */
	size_t size;
};

bool websocket_is_requested(const struct http_call *call);

/* The subprotocols that the client offers, perhaps none. The caller frees them with g_strfreev(). */
char **websocket_offered_protocols(const struct http_call *call);

/*
 * Answers 101, choosing @protocol if the client offered it; it may be NULL. A message over @limit_bytes
 * closes the socket. On failure returns NULL, and the handler returns -1 as usual. After success, what the
 * handler returns is ignored.
 */
struct websocket *websocket_accept(struct http_call *call, const char *protocol, size_t limit_bytes,
				   struct error *error);

/*
 * Connects to @request's http or https URL, with its headers. Its deadline and cancel_fd cover the handshake,
 * and its reply limit each message. Errors are those of http_fetch(); a refusal is ERROR_UNAVAILABLE, with
 * its status in *@status, which is otherwise 0 or 101.
 */
struct websocket *websocket_connect(const struct http_request *request, int *status, struct error *error);

/*
 * Returns 1 with a message; 0 once @wake_fd (-1 for none) is readable or hung up, or at @deadline_us, of
 * base/clock.h; or -1. A deadline of 0 takes only what has already arrived.
 */
int websocket_receive(struct websocket *socket, struct websocket_message *message, int wake_fd,
		      int64_t deadline_us, struct error *error);

/*
 * For a poll of the owner's own: once websocket_receive() has returned 0, POLLIN says when to call it again.
 */
int websocket_fd(const struct websocket *socket);

/* Each blocks while the peer is slow, up to the stall timeout. Text must be valid UTF-8. */
int websocket_send_text(struct websocket *socket, const char *text, size_t size, struct error *error);
int websocket_send_binary(struct websocket *socket, const void *data, size_t size, struct error *error);
int websocket_send_json(struct websocket *socket, json_t *value, struct error *error); /* takes over @value */

/* Sends a close frame, and waits briefly for the peer's. @reason may be NULL, and is cut to fit the frame. */
void websocket_close(struct websocket *socket, int code, const char *reason);

/* What the peer closed with: WEBSOCKET_NO_CLOSE_FRAME if it has not. */
int websocket_close_code(const struct websocket *socket);

/* Closes with WEBSOCKET_GOING_AWAY, without waiting, if nobody has closed yet. */
void websocket_free(struct websocket *socket);

static inline void websocket_clear(struct websocket **socket)
{
	websocket_free(*socket);
}
#define cleanup_websocket __attribute__((__cleanup__(websocket_clear)))
