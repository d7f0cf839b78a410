#include "api/e2b/rpc.h"

#include <errno.h>

#include "http/envelope.h"
#include "util/json_text.h"

enum {
	DEFAULT_KEEPALIVE_S = 90,
	STATUS_UNAUTHORIZED = 401,
};

#define MAX_TIMEOUT_MS 9999999999 /* the protocol's ten digits */

static json_t *failure_to_json(int status, const struct error *error)
{
	/*
	 * Never `unavailable` for a fault of ours: the SDKs take that code to mean that the sandbox timed
	 * out.
	 */
	static const char *const codes[ERROR_KIND_COUNT] = {
		[ERROR_INTERNAL] = "internal",        [ERROR_INVALID] = "invalid_argument",
		[ERROR_NOT_FOUND] = "not_found",      [ERROR_CONFLICT] = "failed_precondition",
		[ERROR_DENIED] = "permission_denied", [ERROR_TOO_LARGE] = "invalid_argument",
		[ERROR_BUSY] = "resource_exhausted",  [ERROR_NO_SPACE] = "resource_exhausted",
		[ERROR_UNAVAILABLE] = "internal",     [ERROR_TIMEOUT] = "deadline_exceeded",
		[ERROR_CANCELLED] = "canceled",
	};
	const char *code = codes[error->kind];
	if (status == STATUS_UNAUTHORIZED)
		code = "unauthenticated";
	else if (error->kind == ERROR_CONFLICT && error->number == EEXIST)
		code = "already_exists";
	return json_pack("{ss so}", "code", code, "message", text_or_null(error->message));
}

/* Takes over @message. */
static GString *encode_frame(json_t *message, bool last)
{
	GString *bytes = g_string_new(NULL);
	envelope_append(bytes, message, last);
	json_decref(message);
	return bytes;
}

void rpc_reply_error(struct http_call *call, int status, const struct error *error)
{
	if (status == E2B_STATUS_GONE || e2b_sandbox_has_gone(call)) {
		e2b_reply_sandbox_error(call, status, error);
	} else if (g_str_has_prefix(http_header(call, "Content-Type") ?: "", ENVELOPE_CONTENT_TYPE)) {
		g_autoptr(GString) last =
			encode_frame(json_pack("{so}", "error", failure_to_json(status, error)), true);
		http_reply(call, 200, ENVELOPE_CONTENT_TYPE, last->str, last->len);
	} else {
		http_reply_json(call, status, failure_to_json(status, error), &(struct error){ 0 });
	}
}

int rpc_reply_empty(struct http_call *call, struct error *error)
{
	return http_reply_json(call, 200, json_object(), error);
}

int rpc_receive(struct http_call *call, GString *pending, json_t **message, struct error *error)
{
	for (;;) {
		size_t held_bytes = pending->len;
		int taken = envelope_take(pending, REQUEST_MAX_BYTES, message, &(bool){ false }, error);
		if (taken > 0 && http_reserve(call, held_bytes + json_footprint(*message), error) < 0)
			return -1;
		if (taken != 0)
			return taken;
		const void *data = NULL;
		ssize_t size = http_body_next(call, &data, error);
		if (size == 0 && pending->len > 0)
			return fail(error, ERROR_INVALID, "the request ends in the middle of a message");
		if (size <= 0)
			return (int)size;
		if (http_reserve(call, pending->len + (size_t)size, error) < 0)
			return -1;
		g_string_append_len(pending, data, size);
	}
}

json_t *rpc_receive_only(struct http_call *call, struct error *error)
{
	g_autoptr(GString) pending = g_string_new(NULL);
	g_autoptr(json_t) message = NULL;
	g_autoptr(json_t) second = NULL;
	if (rpc_receive(call, pending, &message, error) < 0 || rpc_receive(call, pending, &second, error) < 0)
		return NULL;
	if (message && !second)
		return g_steal_pointer(&message);
	error_set(error, ERROR_INVALID, "the request must be one message");
	return NULL;
}

static int send_frame(struct http_call *call, json_t *message, bool last, struct error *error)
{
	g_autoptr(GString) bytes = encode_frame(message, last);
	return http_stream_write(call, bytes->str, bytes->len, error);
}

int rpc_begin(struct http_call *call, json_t *first, struct error *error)
{
	g_autoptr(json_t) owned = first;
	if (http_stream_begin(call, 200, ENVELOPE_CONTENT_TYPE, HTTP_SIZE_UNKNOWN, error) < 0)
		return -1;
	return rpc_send(call, g_steal_pointer(&owned), error);
}

int rpc_send(struct http_call *call, json_t *message, struct error *error)
{
	return send_frame(call, message, false, error);
}

int rpc_end(struct http_call *call, int status, struct error *error)
{
	if (status >= 0)
		return send_frame(call, json_object(), true, error);
	/* Were the connection just dropped, older SDKs would blame the network. */
	bool gone = e2b_sandbox_has_gone(call);
	if (error->kind == ERROR_CANCELLED && !gone)
		return -1;
	json_t *failure =
		gone ? json_pack("{ss ss}", "code", "unavailable", "message",
				 "the sandbox was killed or reached its end of life, or it is paused")
		     : failure_to_json(0, error);
	return send_frame(call, json_pack("{so}", "error", failure), true, error);
}

static int64_t header_number(const struct http_call *call, const char *name, int64_t most, int64_t otherwise)
{
	g_ascii_string_to_signed(http_header(call, name) ?: "", 10, 1, most, &otherwise, NULL);
	return otherwise;
}

int64_t rpc_timeout_ms(const struct http_call *call)
{
	return header_number(call, "Connect-Timeout-Ms", MAX_TIMEOUT_MS, 0);
}

int64_t rpc_keepalive_ms(const struct http_call *call)
{
	return 1000 *
	       header_number(call, "Keepalive-Ping-Interval", DEFAULT_KEEPALIVE_S, DEFAULT_KEEPALIVE_S);
}
