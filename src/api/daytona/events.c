/*
 * The SDKs' event socket: Socket.IO over Engine.IO 4. A client that is refused reconnects for ever, so it is
 * accepted. No event is ever sent, since each HTTP reply waits until its change is complete. Subscriptions
 * are declined, so that a client which waits for another client's change polls instead.
 */
#include "api/daytona/daytona.h"
#include "base/clock.h"
#include "http/websocket.h"
#include "util/json_text.h"
#include "util/tokens.h"

#define CONNECT "40"
#define EVENT "42"

enum {
	PING_INTERVAL_MS = 25000,
	PING_TIMEOUT_MS = 20000,
	MESSAGE_BYTES = 64 << 10,
	CREDENTIAL_VALUES = 64, /* the most JSON values parsed before the key is checked */
	SID_DIGITS = 20,
};

static int send_packet(struct websocket *socket, struct error *error, const char *format, ...) printf_like(3);

static int send_packet(struct websocket *socket, struct error *error, const char *format, ...)
{
	va_list values;
	va_start(values, format);
	g_autofree char *text = g_strdup_vprintf(format, values);
	va_end(values);
	return websocket_send_text(socket, text, strlen(text), error);
}

static int handshake(struct http_call *call, struct websocket *socket, struct error *error)
{
	g_autofree char *sid = token_new("", SID_DIGITS);
	struct websocket_message hello;
	if (send_packet(
		    socket, error,
		    "0{\"sid\":\"%s\",\"upgrades\":[],\"pingInterval\":%d,\"pingTimeout\":%d,\"maxPayload\":%d}",
		    sid, PING_INTERVAL_MS, PING_TIMEOUT_MS, MESSAGE_BYTES) < 0 ||
	    websocket_receive(socket, &hello, -1, deadline_after_ms(PING_TIMEOUT_MS), error) <= 0)
		return -1;

	g_autoptr(json_t) credentials =
		g_str_has_prefix(hello.data, CONNECT)
			? json_text_load(hello.data + strlen(CONNECT), hello.size - strlen(CONNECT), 0,
					 CREDENTIAL_VALUES, error)
			: NULL;
	const char *key = json_string_value(json_object_get(credentials, "token"));
	if (key && keys_check(api_of(call)->keys, key))
		return send_packet(socket, error, CONNECT "{\"sid\":\"%s\"}", sid);
	send_packet(socket, error, "44{\"message\":\"the API key is wrong, or was revoked\"}");
	return -1;
}

/* An event that wants an answer has a number before its arguments. */
static int decline_event(struct websocket *socket, const char *packet, struct error *error)
{
	size_t digits = g_str_has_prefix(packet, EVENT) ? strspn(packet + strlen(EVENT), G_CSET_DIGITS) : 0;
	if (digits == 0)
		return 0;
	return send_packet(socket, error, "43%.*s[{\"ok\":false,\"error\":\"unsupported\"}]", (int)digits,
			   packet + strlen(EVENT));
}

/* Returns 1 if the client sent anything in that time, even just the pong for the last ping; else 0, or -1. */
static int receive_for(struct websocket *socket, int64_t duration_ms, struct error *error)
{
	int64_t deadline_us = deadline_after_ms(duration_ms);
	struct websocket_message message;
	int heard = 0, status;
	while ((status = websocket_receive(socket, &message, -1, deadline_us, error)) > 0) {
		heard = 1;
		if (decline_event(socket, message.data, error) < 0)
			return -1;
	}
	return status < 0 ? -1 : heard;
}

int daytona_events(struct http_call *call, struct error *error)
{
	cleanup_websocket struct websocket *socket = websocket_accept(call, NULL, MESSAGE_BYTES, error);
	if (!socket)
		return -1;
	http_forgo_grace(call);
	if (handshake(call, socket, error) < 0 || receive_for(socket, PING_INTERVAL_MS, error) < 0)
		return 0;
	while (send_packet(socket, error, "2") == 0 && receive_for(socket, PING_INTERVAL_MS, error) > 0)
		continue;
	return 0;
}
