/*
 * Request bodies. The input is 'e' and Connect envelopes; 'j' and JSON; or 'm', a line with a Content-Type,
 * and a multipart form.
 */
#include <string.h>

#include "fuzz.h"
#include "http/envelope.h"
#include "http/multipart.h"
#include "util/json_text.h"

enum {
	MESSAGE_LIMIT_BYTES = 512
};

static void assert_envelope_round_trip(const json_t *message, bool last)
{
	g_autoptr(GString) wire = g_string_new(NULL);
	envelope_append(wire, message, last);
	g_autoptr(json_t) again = NULL;
	bool last_again = !last;
	struct error error;
	g_assert_cmpint(envelope_take(wire, SIZE_MAX, &again, &last_again, &error), ==, 1);
	g_assert_true(json_equal(message, again) && last == last_again && wire->len == 0);
}

static GString *transcribe_envelopes(struct cutter cutter, const void *context G_GNUC_UNUSED)
{
	GString *transcript = g_string_new(NULL);
	g_autoptr(GString) in = g_string_new(NULL);
	for (;;) {
		g_autoptr(json_t) message = NULL;
		bool last = false;
		struct error error;
		int status = envelope_take(in, MESSAGE_LIMIT_BYTES, &message, &last, &error);
		if (status < 0)
			return g_string_append(transcript, error.message);
		if (status > 0) {
			assert_envelope_round_trip(message, last);
			envelope_append(transcript, message, last);
			continue;
		}
		g_assert_cmpuint(in->len, <, 5 + MESSAGE_LIMIT_BYTES);
		struct input piece = cutter_next(&cutter);
		if (piece.size == 0)
			return transcript;
		g_string_append_len(in, piece.data, (gssize)piece.size);
	}
}

static ssize_t give_piece(void *cutter, const void **data, struct error *error G_GNUC_UNUSED)
{
	struct input piece = cutter_next(cutter);
	*data = piece.data;
	return (ssize_t)piece.size;
}

static void transcribe_part(GString *transcript, struct multipart_part part, struct input content)
{
	transcript_add(transcript, part.name, strlen(part.name));
	if (part.filename)
		transcript_add(transcript, part.filename, strlen(part.filename));
	transcript_add(transcript, content.data, content.size);
}

static GString *transcribe_form(struct cutter cutter, const void *content_type)
{
	GString *transcript = g_string_new(NULL);
	struct error error;
	cleanup_multipart struct multipart *reader = multipart_new(content_type, give_piece, &cutter, &error);
	struct multipart_part part;
	ssize_t status = reader ? 0 : -1;
	while (status == 0 && (status = multipart_next(reader, &part, &error)) > 0) {
		g_autoptr(GString) content = g_string_new(NULL);
		for (const void *data; (status = multipart_read(reader, &data, &error)) > 0;)
			g_string_append_len(content, data, status);
		if (status == 0)
			transcribe_part(transcript, part, (struct input){ content->str, content->len });
	}
	return status < 0 ? g_string_append(transcript, error.message) : transcript;
}

/* Any name and content come through a form that is well made. */
static void assert_form_round_trip(const char *name, struct input content)
{
	if (memmem(content.data, content.size, "--edge", 6))
		return;
	g_autofree char *escaped = g_uri_escape_string(name, NULL, FALSE);
	g_autoptr(GString) form = g_string_new(NULL);
	g_autoptr(GString) expected = g_string_new(NULL);
	for (int i = 0; i < 2; i++) {
		g_string_append_printf(
			form, "--edge\r\nContent-Disposition: form-data; name=f; filename*=UTF-8''%s\r\n\r\n",
			escaped);
		g_string_append(g_string_append_len(form, content.data, (gssize)content.size), "\r\n");
		transcribe_part(expected, (struct multipart_part){ "f", name }, content);
	}
	g_string_append(form, "--edge--");
	g_autoptr(GString) read =
		transcribe_however_cut(transcribe_form, (struct input){ form->str, form->len },
				       "multipart/form-data; boundary=edge");
	g_assert_true(g_string_equal(read, expected));
}

/* In valid JSON, json_text_salvage() finds what parsing finds, unless the name is spelled with an escape. */
static void check_json(struct input input)
{
	struct error error;
	g_autoptr(json_t) whole = json_text_parse(input.data, input.size, &error);
	g_autoptr(json_t) salvaged = json_text_salvage(input.data, input.size, "id");
	const json_t *id = json_object_get(whole, "id");
	if (salvaged)
		g_assert_true(!whole || json_equal(salvaged, id));
	else if (id && !memchr(input.data, '\\', input.size))
		g_assert_true(json_is_object(id) || json_is_array(id));
}

void fuzz_one(struct input input)
{
	uint8_t kind = take_byte(&input);
	if (kind == 'j') {
		check_json(input);
		return;
	}
	if (kind == 'e') {
		g_string_free(transcribe_however_cut(transcribe_envelopes, input, NULL), TRUE);
		return;
	}
	g_autofree char *line = take_line(&input);
	g_string_free(transcribe_however_cut(transcribe_form, input, line), TRUE);
	assert_form_round_trip(line, input);
}
