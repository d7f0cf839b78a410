#include "util/text.h"

#include <string.h>

/* The length of the valid text at the start. */
static size_t valid_length(const char *bytes, size_t size)
{
	const char *next = bytes;
	const char *end = bytes + size;
	while (!g_utf8_validate_len(next, (size_t)(end - next), &next) && *next == '\0')
		next++;
	return (size_t)(next - bytes);
}

bool text_is_valid(const char *bytes, size_t size)
{
	return size == 0 || valid_length(bytes, size) == size;
}

json_t *text_to_json(const char *bytes, size_t size)
{
	if (text_is_valid(bytes, size))
		return json_stringn_nocheck(size ? bytes : "", size);

	g_autoptr(GString) text = g_string_sized_new(size);
	for (size_t at = 0; at < size; at++) {
		size_t length = valid_length(bytes + at, size - at);
		g_string_append_len(text, bytes + at, (gssize)length);
		at += length;
		if (at < size)
			g_string_append(text, "\uFFFD");
	}
	return json_stringn_nocheck(text->str, text->len);
}

json_t *text_or_null(const char *string)
{
	return string ? text_to_json(string, strlen(string)) : json_null();
}

size_t text_whole_length(const char *bytes, size_t size)
{
	const char *last = g_utf8_find_prev_char(bytes, bytes + size);
	bool partial = last && *last && g_utf8_get_char_validated(last, bytes + size - last) == (gunichar)-2;
	return partial ? (size_t)(last - bytes) : size;
}

const char *text_skip_bom(const char *bytes, size_t *size)
{
	static const char bom[] = "\uFEFF";
	size_t length = strlen(bom);
	if (*size < length || memcmp(bytes, bom, length) != 0)
		return bytes;
	*size -= length;
	return bytes + length;
}

static int append_to_line(const char *bytes, size_t size, void *line)
{
	g_string_append_len(line, bytes, (gssize)size);
	return 0;
}

GString *json_to_line(const json_t *value)
{
	/* Fifteen digits print 0.1 as 0.1. */
	GString *line = g_string_sized_new(1024);
	json_dump_callback(value, append_to_line, line, JSON_COMPACT | JSON_REAL_PRECISION(15));
	return g_string_append_c(line, '\n');
}

bool text_matches(const char *bytes, size_t size, const char *pattern, GRegex **cache)
{
	if (g_once_init_enter(cache))
		g_once_init_leave(cache, g_regex_new(pattern, G_REGEX_RAW, 0, NULL));
	return size > 0 && g_regex_match_full(*cache, bytes, (ssize_t)size, 0, 0, NULL, NULL);
}
