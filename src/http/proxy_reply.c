/* The proxy's second half: the reply. http_parser bounds the headers and undoes the framing. */
#include <errno.h>
#include <http_parser.h>
#include <poll.h>

#include "base/cleanup.h"
#include "http/call.h"
#include "http/proxy_private.h"

#define READ_BYTES ((size_t)64 * 1024)

/* What on_headers_complete may tell the parser. */
enum {
	PARSE_BODY,
	PARSE_NO_BODY,
	PARSE_NO_MORE
};

struct passage {
	struct http_call *call;
	const struct http_proxy *proxy;
	struct error *error;
	GArray *headers;
	GString *name, *value, *edited;
	bool in_value, editing, dropping, upgrading, complete, failed;
};

static void passage_clear(struct passage *passage)
{
	g_array_unref(passage->headers);
	g_string_free(passage->name, TRUE);
	g_string_free(passage->value, TRUE);
	g_string_free(passage->edited, TRUE);
}

static void finish_header(struct passage *passage)
{
	if (!passage->in_value)
		return;
	fields_add(passage->headers, g_strdup(passage->name->str),
		   g_strchomp(g_strdelimit(g_strdup(passage->value->str), "\t", ' ')));
	g_string_truncate(passage->name, 0);
	g_string_truncate(passage->value, 0);
	passage->in_value = false;
}

static int on_name(http_parser *parser, const char *data, size_t size)
{
	struct passage *passage = parser->data;
	finish_header(passage);
	g_string_append_len(passage->name, data, (gssize)size);
	return 0;
}

static int on_value(http_parser *parser, const char *data, size_t size)
{
	struct passage *passage = parser->data;
	passage->in_value = true;
	g_string_append_len(passage->value, data, (gssize)size);
	return 0;
}

/* A header that cannot be sent, such as an empty one, is left out. */
static void pass_headers(const struct passage *passage)
{
	struct error ignored;
	for (const struct http_field *field = (void *)passage->headers->data; field->name; field++) {
		if (proxy_is_connection_header(field->name))
			continue;
		g_autofree char *value = proxy_edit(passage->proxy, passage->proxy->edit_reply, field);
		if (value)
			http_reply_header(passage->call, field->name, value, &ignored);
	}
}

static bool should_edit(const struct passage *passage, int status)
{
	const char *type = fields_find(passage->headers, "Content-Type", g_ascii_strcasecmp);
	return passage->proxy->edits_type && type && passage->proxy->edits_type(type) &&
	       status != MHD_HTTP_PARTIAL_CONTENT &&
	       !fields_find(passage->headers, "Content-Encoding", g_ascii_strcasecmp);
}

static int begin_reply(struct passage *passage, const http_parser *parser)
{
	int status = parser->status_code;
	passage->dropping = passage->proxy->drops_status && passage->proxy->drops_status(status);
	if (passage->dropping)
		return PARSE_BODY;
	pass_headers(passage);
	if (status == MHD_HTTP_NO_CONTENT || status == MHD_HTTP_NOT_MODIFIED) {
		http_reply(passage->call, status, NULL, NULL, 0);
		return PARSE_NO_BODY;
	}
	passage->editing = should_edit(passage, status);
	bool sized =
		!passage->editing && !parser->uses_transfer_encoding && parser->content_length <= INT64_MAX;
	int64_t size = sized ? (int64_t)parser->content_length : HTTP_SIZE_UNKNOWN;
	passage->failed = http_stream_begin(passage->call, status, NULL, size, passage->error) < 0;
	return passage->failed ? -1 : PARSE_BODY;
}

static int on_headers(http_parser *parser)
{
	struct passage *passage = parser->data;
	finish_header(passage);
	if (parser->status_code >= MHD_HTTP_OK)
		return begin_reply(passage, parser);
	if (parser->status_code != MHD_HTTP_SWITCHING_PROTOCOLS) {
		g_array_set_size(passage->headers, 0);
		return PARSE_NO_BODY;
	}
	passage->upgrading = proxy_is_websocket(passage->call);
	return passage->upgrading ? PARSE_NO_MORE : -1;
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
	struct passage *passage = parser->data;
	if (passage->dropping)
		return 0;
	if (passage->editing) {
		passage->proxy->edit_body(passage->proxy->context, data, size,
					  g_string_truncate(passage->edited, 0));
		data = passage->edited->str;
		size = passage->edited->len;
	}
	passage->failed = http_stream_write(passage->call, data, size, passage->error) < 0;
	return passage->failed;
}

static int on_end(http_parser *parser)
{
	struct passage *passage = parser->data;
	passage->complete = parser->status_code >= MHD_HTTP_OK;
	if (passage->complete && passage->proxy->is_reusable)
		*passage->proxy->is_reusable = http_should_keep_alive(parser);
	return passage->complete; /* which stops the parser short of anything that follows */
}

static int upgrade(struct passage *passage, const char *first, size_t size)
{
	pass_headers(passage);
	if (http_reply_header(passage->call, "Connection", "Upgrade", passage->error) < 0 ||
	    http_reply_header(passage->call, "Upgrade", "websocket", passage->error) < 0)
		return -1;
	return http_upgrade_to_socket(passage->call, &passage->proxy->server, first, size, passage->error);
}

static int fail_gateway(struct http_call *call, const char *why, struct error *error)
{
	error_set(error, ERROR_UNAVAILABLE, "the server behind this address gave no whole HTTP reply: %s",
		  why);
	return http_fail_with(call, MHD_HTTP_BAD_GATEWAY);
}

int proxy_pass_reply(struct http_call *call, const struct http_proxy *proxy, struct error *error)
{
	static const http_parser_settings callbacks = {
		.on_header_field = on_name,
		.on_header_value = on_value,
		.on_headers_complete = on_headers,
		.on_body = on_body,
		.on_message_complete = on_end,
	};
	cleanup_with(passage_clear) struct passage passage = {
		call, proxy, error, fields_new(), g_string_new(NULL), g_string_new(NULL), g_string_new(NULL),
	};
	http_parser parser = { .data = &passage };
	http_parser_init(&parser, HTTP_RESPONSE);

	char buffer[READ_BYTES];
	while (proxy_wait(call, proxy->server.fd, POLLIN, -1, error) >= 0) {
		ssize_t size = transport_receive(&proxy->server, buffer, sizeof(buffer));
		if (size < 0 && errno == EAGAIN)
			continue;
		if (size < 0)
			return fail_gateway(call, g_strerror(errno), error);
		size_t parsed = http_parser_execute(&parser, &callbacks, buffer, size);
		if (passage.dropping && passage.complete)
			return fail(error, ERROR_BUSY, "the server answered %u", parser.status_code);
		if (passage.failed || passage.complete)
			return passage.failed ? -1 : 0;
		if (parser.http_errno != HPE_OK)
			return fail_gateway(call, http_errno_description(parser.http_errno), error);
		if (passage.upgrading)
			return upgrade(&passage, buffer + parsed, size - parsed);
		if (size == 0)
			return fail_gateway(call, "it closed the connection", error);
	}
	return -1;
}
