/* Whole replies and errors. */
#include "http/call.h"

#define RETRY_AFTER_S "1"

static const int status_of_kind[ERROR_KIND_COUNT] = {
	[ERROR_INTERNAL] = 500,
	[ERROR_INVALID] = 400,
	[ERROR_NOT_FOUND] = 404,
	[ERROR_CONFLICT] = 409,
	[ERROR_DENIED] = 403,
	[ERROR_TOO_LARGE] = 413,
	[ERROR_BUSY] = 429,
	[ERROR_NO_SPACE] = 507,
	[ERROR_UNAVAILABLE] = 503,
	[ERROR_TIMEOUT] = 504,
	[ERROR_CANCELLED] = HTTP_STATUS_CLIENT_GONE,
};

static const struct {
	int status;
	const char *code;
} codes[] = {
	{ 401, "unauthorized" }, { 403, "denied" },      { 404, "not_found" }, { 405, "method_not_allowed" },
	{ 409, "conflict" },     { 413, "too_large" },   { 429, "busy" },      { 499, "cancelled" },
	{ 502, "bad_gateway" },  { 503, "unavailable" }, { 504, "timeout" },   { 507, "no_space" },
};

int http_status_of(enum error_kind kind)
{
	return (unsigned)kind < ERROR_KIND_COUNT && status_of_kind[kind] ? status_of_kind[kind] : 500;
}

const char *http_error_code(int status)
{
	for (size_t i = 0; i < G_N_ELEMENTS(codes); i++)
		if (codes[i].status == status)
			return codes[i].code;
	return status < 500 ? "invalid" : "internal";
}

int http_fail_with(struct http_call *call, int status)
{
	call->reply.error_status = status;
	return -1;
}

bool http_reply_has_begun(const struct http_call *call)
{
	return call->stream.begun || call->gone || call->reply.upgraded;
}

int http_reply_header(struct http_call *call, const char *name, const char *value, struct error *error)
{
	bool valid = is_token(name) && *value;
	for (const char *at = value; *at; at++)
		valid = valid && !g_ascii_iscntrl(*at);
	if (!valid)
		return fail(error, ERROR_INVALID, "reply header '%s' is empty or has a forbidden character",
			    name);
	http_fields_add(call->reply.headers, g_strdup(name), g_strdup(value));
	return 0;
}

void reply_set(struct http_call *call, int status, const char *type, GBytes *bytes)
{
	g_bytes_unref(call->reply.bytes);
	g_free(call->reply.type);
	call->reply.status = status;
	call->reply.type = type && *type ? g_strdelimit(g_strdup(type), "\r\n", ' ') : NULL;
	call->reply.bytes = bytes;
	reservation_force(&call->reply_memory, bytes ? g_bytes_get_size(bytes) : 0);
}

int http_reply(struct http_call *call, int status, const char *type, const void *data, size_t size)
{
	reply_set(call, status, type, g_bytes_new(data, size));
	return 0;
}

int http_reply_json(struct http_call *call, int status, json_t *body, struct error *error)
{
	char *text = json_dumps(body, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(body);
	if (!text)
		return fail(error, ERROR_INTERNAL, "the reply cannot be written as JSON");
	size_t size = strlen(text);
	g_autoptr(GBytes) bytes = g_bytes_new_with_free_func(text, size, free, text);
	/* The handler's data is now the reply, so its reservation gives way to the reply's. */
	reservation_release(&call->handler_memory);
	if (g_str_equal(call->method, "GET") && reservation_raise(&call->reply_memory, size, error) < 0)
		return -1;
	reply_set(call, status, "application/json", g_steal_pointer(&bytes));
	return 0;
}

/* A message may quote the request, or have been cut in the middle of a character. */
static struct error with_valid_text(const struct error *error)
{
	struct error valid = *error;
	const char *bad = valid.message;
	while (!g_utf8_validate(bad, -1, &bad))
		valid.message[bad - valid.message] = '?';
	return valid;
}

void reply_error(struct http_call *call, const struct error *error)
{
	struct error shown = with_valid_text(error), ignored;
	int status = call->reply.error_status ?: http_status_of(error->kind);
	if (status == MHD_HTTP_TOO_MANY_REQUESTS &&
	    !http_fields_find(call->reply.headers, "Retry-After", g_ascii_strcasecmp))
		http_reply_header(call, "Retry-After", RETRY_AFTER_S, &ignored);

	http_reply(call, status, NULL, NULL, 0);
	if (call->door && call->door->reply_error) {
		call->door->reply_error(call, status, &shown);
		return;
	}
	json_t *body = json_pack("{s:{s:s,s:s}}", "error", "code", http_error_code(status), "message",
				 shown.message);
	http_reply_json(call, status, body, &ignored);
}
