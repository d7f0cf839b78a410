/* A call's creation and release, and its request line, query and headers. */
#include <unistd.h>

#include "http/call.h"

static void clear_field(void *element)
{
	struct http_field *field = element;
	g_free(field->name);
	g_free(field->value);
}

GArray *http_fields_new(void)
{
	GArray *fields = g_array_sized_new(TRUE, FALSE, sizeof(struct http_field), 7);
	g_array_set_clear_func(fields, clear_field);
	return fields;
}

void http_fields_add(GArray *fields, char *name, char *value)
{
	struct http_field field = { name, value };
	g_array_append_val(fields, field);
}

const char *http_fields_find(const GArray *fields, const char *name,
			     int (*compare)(const char *, const char *))
{
	for (const struct http_field *field = (void *)fields->data; field->name; field++)
		if (compare(field->name, name) == 0)
			return field->value;
	return NULL;
}

bool is_token(const char *text)
{
	for (const char *at = text; *at; at++)
		if (!g_ascii_isalnum(*at) && !strchr("!#$%&'*+-.^_`|~", *at))
			return false;
	return *text != '\0';
}

static enum MHD_Result add_header(void *argument, enum MHD_ValueKind kind G_GNUC_UNUSED, const char *name,
				  const char *value)
{
	struct http_call *call = argument;
	/*
	 * Before 1.0, libmicrohttpd joins a continuation line to the header's name, which moves the name past
	 * its value in memory.
	 */
	call->has_folded_header |= value && value < name;
	http_fields_add(call->headers, g_strdup(name), g_strchomp(g_strdup(value ?: "")));
	return MHD_YES;
}

struct http_call *call_new(struct connection *connection, const char *method)
{
	struct http_call *call = g_new0(struct http_call, 1);
	call->connection = connection;
	call->started_us = clock_now_us();
	call->stall_timeout_s = connection->options->stall_timeout_s;
	call->method = g_strdup(method);
	call->headers = http_fields_new();
	call->query = http_fields_new();
	call->params = http_fields_new();
	call->reply.headers = http_fields_new();
	MHD_get_connection_values(connection->mhd, MHD_HEADER_KIND, add_header, call);
	return call;
}

void call_free(struct http_call *call)
{
	http_set_caller(call, NULL, NULL);
	g_array_unref(call->headers);
	g_array_unref(call->query);
	g_array_unref(call->params);
	g_array_unref(call->reply.headers);
	g_bytes_unref(call->body.peeked);
	g_bytes_unref(call->reply.bytes);
	reservation_release(&call->handler_memory);
	reservation_release(&call->reply_memory);
	g_free(call->reply.type);
	g_free(call->method);
	g_free(call);
}

int call_parse_query(struct http_call *call, struct error *error)
{
	const char *mark = strchr(http_target(call), '?');
	if (!mark)
		return 0;

	g_auto(GStrv) pairs = g_strsplit(mark + 1, "&", -1);
	for (char **pair = pairs; *pair; pair++) {
		if (**pair == '\0')
			continue;
		const char *equals = strchrnul(g_strdelimit(*pair, "+", ' '), '=');
		g_autofree char *name = g_uri_unescape_segment(*pair, equals, NULL);
		g_autofree char *value = g_uri_unescape_string(*equals ? equals + 1 : "", NULL);
		if (!name || !value)
			return fail(error, ERROR_INVALID,
				    "query parameter '%.*s' has a malformed escape or %%00",
				    (int)(equals - *pair), *pair);
		http_fields_add(call->query, g_steal_pointer(&name), g_steal_pointer(&value));
	}
	return 0;
}

void *http_context(const struct http_call *call)
{
	return call->door ? call->door->context : NULL;
}

void *http_interceptor_context(const struct http_call *call)
{
	return call->connection->options->interceptor_context;
}

const char *http_method(const struct http_call *call)
{
	return call->method;
}

const char *http_target(const struct http_call *call)
{
	return call->connection->target;
}

bool http_is_tls(const struct http_call *call)
{
	return call->connection->options->tls_key_file != NULL;
}

const char *http_param(const struct http_call *call, const char *name)
{
	return http_fields_find(call->params, name, strcmp);
}

const char *http_query(const struct http_call *call, const char *name)
{
	return http_fields_find(call->query, name, strcmp);
}

const char *http_header(const struct http_call *call, const char *name)
{
	return http_fields_find(call->headers, name, g_ascii_strcasecmp);
}

const struct http_field *http_query_fields(const struct http_call *call)
{
	return (void *)call->query->data;
}

const struct http_field *http_header_fields(const struct http_call *call)
{
	return (void *)call->headers->data;
}

void http_set_caller(struct http_call *call, void *caller, GDestroyNotify destroy)
{
	if (call->destroy_caller)
		call->destroy_caller(call->caller);
	call->caller = caller;
	call->destroy_caller = destroy;
}

void *http_caller(const struct http_call *call)
{
	return call->caller;
}

int http_reserve(struct http_call *call, size_t bytes, struct error *error)
{
	return reservation_raise(&call->handler_memory, bytes, error);
}

int http_hangup_fd(const struct http_call *call)
{
	return call->connection->fd;
}

void http_set_stall_timeout(struct http_call *call, unsigned timeout_s)
{
	call->stall_timeout_s = timeout_s;
}
