/*
 * A preview's traffic. The input is 'p' (by path) or 'h' (by host name) and an application's reply; or 'q', a
 * header's name and its value, as a visitor sent them. Stand-ins take what would go to the visitor.
 */
#include <string.h>

#include "base/frame.h"
#include "fuzz.h"
#include "http/call.h"
#include "http/proxy.h"
#include "server/preview_edit.h"

#define TOKEN "t0ken"
#define KEY "k3y"
#define PREFIX PREVIEW_PATH "80-box/" TOKEN

const char *const preview_header_names[] = { PREVIEW_HEADER_NAME, NULL };
static GString *body;

uint64_t keys_check(struct keys *keys G_GNUC_UNUSED, const char *secret)
{
	return g_str_equal(secret, KEY);
}

int http_stream_begin(struct http_call *call, int status, const char *type G_GNUC_UNUSED, int64_t size,
		      struct error *error G_GNUC_UNUSED)
{
	g_assert_true(!call->stream.begun && status >= 200 && status <= 999);
	call->stream.begun = true;
	call->stream.size = size;
	call->reply.status = status;
	return 0;
}

int http_stream_write(struct http_call *call, const void *data, size_t size,
		      struct error *error G_GNUC_UNUSED)
{
	g_string_append_len(body, data, (gssize)size);
	/* More than was declared would be taken for the answer to the visitor's next request. */
	g_assert_true(call->stream.begun);
	g_assert_true(call->stream.size == HTTP_SIZE_UNKNOWN || (int64_t)body->len <= call->stream.size);
	return 0;
}

int http_upgrade_to_socket(struct http_call *call, const struct transport *server, const void *first,
			   size_t size, struct error *error G_GNUC_UNUSED)
{
	call->reply.upgraded = true;
	g_string_append_len(body, first, (gssize)size);
	char rest[8192];
	for (ssize_t got; (got = read(server->fd, rest, sizeof(rest))) > 0;)
		g_string_append_len(body, rest, got);
	return 0;
}

static struct preview preview_by(bool path)
{
	static const struct serving serving;
	return (struct preview){ .serving = &serving,
				 .token = TOKEN,
				 .origin = "http://api.test",
				 .prefix = path ? PREFIX : NULL };
}

/* Parses @cookie as a browser does: the first pair is the cookie itself, and the others are attributes. */
static void assert_confined(const char *cookie)
{
	g_auto(GStrv) pairs = g_strsplit(cookie, ";", -1);
	for (char **pair = pairs; *pair; pair++) {
		char *equals = strchr(*pair, '=');
		if (!equals)
			continue;
		*equals = '\0';
		g_strstrip(*pair);
		g_assert_false(pair == pairs ? g_str_equal(*pair, PREVIEW_COOKIE_NAME)
					     : g_ascii_strcasecmp(*pair, "Domain") == 0);
	}
}

static void transcribe_headers(GString *transcript, const struct http_call *call, bool by_path)
{
	for (const struct http_field *field = (void *)call->reply.headers->data; field->name; field++) {
		g_assert_true(is_token(field->name) && !strpbrk(field->value, "\r\n"));
		g_assert_true(call->reply.upgraded || !proxy_is_connection_header(field->name));
		if (g_ascii_strcasecmp(field->name, "Set-Cookie") == 0) {
			g_assert_false(by_path);
			assert_confined(field->value);
		}
		g_string_append_printf(transcript, "%s: %s\n", field->name, field->value);
	}
}

/* Returns NULL if the reply was refused. */
static GString *transcribe_reply(struct cutter cutter, bool by_path)
{
	/* Each piece is a message, and so one read. */
	cleanup_pair int pair[2] = { -1, -1 };
	g_assert_no_errno(frame_pair(pair));
	for (struct input piece; (piece = cutter_next(&cutter)).size > 0;)
		g_assert_no_errno(send(pair[1], piece.data, piece.size, MSG_DONTWAIT));
	close_fd(&pair[1]);

	g_autoptr(GArray) request_headers = http_fields_new();
	g_autoptr(GArray) reply_headers = http_fields_new();
	g_autoptr(GString) passed = body = g_string_new(NULL);
	http_fields_add(request_headers, g_strdup("Upgrade"), g_strdup("websocket"));
	struct http_call call = { .connection = &(struct connection){ .fd = -1 },
				  .headers = request_headers,
				  .reply.headers = reply_headers };
	struct preview preview = preview_by(by_path);
	struct http_proxy proxy = { .server.fd = pair[0],
				    .edit_reply = preview_edit_reply,
				    .edits_type = by_path ? preview_edits_type : NULL,
				    .edit_body = preview_edit_body,
				    .context = &preview };
	struct error error;
	int status = proxy_pass_reply(&call, &proxy, &error);
	g_bytes_unref(call.reply.bytes);

	g_autoptr(GString) transcript = g_string_new(NULL);
	g_string_printf(transcript, "%d\n", call.reply.status);
	transcribe_headers(transcript, &call, by_path);
	transcript_add(transcript, passed->str, passed->len);
	if (status < 0)
		return NULL;
	g_assert_true(call.stream.size <= 0 || (int64_t)passed->len == call.stream.size);
	return g_steal_pointer(&transcript);
}

/* Editing a page adds the prefix, and changes nothing else. */
static void assert_only_prefixed(struct input page)
{
	if (memmem(page.data, page.size, "preview", 7) || memchr(page.data, '\0', page.size))
		return;
	struct preview preview = preview_by(true);
	g_autoptr(GString) edited = g_string_new(NULL);
	preview_edit_body(&preview, page.data, page.size, edited);
	g_string_replace(edited, PREFIX, "", 0);
	g_assert_cmpmem(edited->str, edited->len, page.data, page.size);
}

static void check_request_header(struct input input)
{
	g_autofree char *name = take_line(&input);
	g_autofree char *value = take_line(&input);
	struct preview preview = preview_by(input.size > 0);
	g_autofree char *edited = preview_edit_request(&preview, name, value);
	if (!edited)
		return;
	g_assert_null(strstr(edited, TOKEN));
	g_assert_false(g_ascii_strcasecmp(name, "Authorization") == 0 && g_str_has_suffix(edited, " " KEY));
	g_assert_false(g_ascii_strcasecmp(name, "Cookie") == 0 &&
		       (preview.prefix || strstr(edited, "; " PREVIEW_COOKIE_NAME "=")));
}

void fuzz_one(struct input input)
{
	uint8_t letter = take_byte(&input);
	if (letter == 'q') {
		check_request_header(input);
		return;
	}
	g_autoptr(GString) whole = transcribe_reply(cutter_whole(input), letter == 'p');
	g_autoptr(GString) cut = transcribe_reply(cutter_pieces(input), letter == 'p');
	g_assert_true(!whole == !cut);
	if (whole && cut)
		g_assert_cmpmem(whole->str, whole->len, cut->str, cut->len);
	assert_only_prefixed(input);
}
