#include "http/envelope.h"

#include <stdint.h>
#include <string.h>

#include "util/json_text.h"

enum {
	FLAG_LAST = 2,
	HEADER_BYTES = 1 + sizeof(uint32_t),
};

static int append(const char *text, size_t size, void *out)
{
	g_string_append_len(out, text, (gssize)size);
	return 0;
}

void envelope_append(GString *out, const json_t *message, bool last)
{
	size_t start = out->len;
	g_string_set_size(out, start + HEADER_BYTES);
	json_dump_callback(message, append, out, JSON_COMPACT);
	uint32_t size = GUINT32_TO_BE(out->len - start - HEADER_BYTES);
	out->str[start] = last ? FLAG_LAST : 0;
	memcpy(out->str + start + 1, &size, sizeof(size));
}

int envelope_take(GString *in, size_t limit_bytes, json_t **message, bool *last, struct error *error)
{
	if (in->len < HEADER_BYTES)
		return 0;
	uint32_t size = 0;
	memcpy(&size, in->str + 1, sizeof(size));
	size = GUINT32_FROM_BE(size);
	if (in->str[0] & ~FLAG_LAST)
		return fail(error, ERROR_INVALID,
			    "a message of the stream is compressed, or has no envelope");
	if (size > limit_bytes)
		return fail(error, ERROR_TOO_LARGE, "a message of the stream is over the limit of %zu bytes",
			    limit_bytes);
	if (in->len - HEADER_BYTES < size)
		return 0;
	*last = in->str[0] == FLAG_LAST;
	*message = json_text_parse(in->str + HEADER_BYTES, size, error);
	g_string_erase(in, 0, (gssize)size + HEADER_BYTES);
	return *message ? 1 : -1;
}
