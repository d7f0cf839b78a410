/* Turning arbitrary bytes, such as a sandbox's output, into UTF-8 text and JSON. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* Whether @bytes are UTF-8. Unlike GLib's, the functions here accept NUL as a character. */
bool text_is_valid(const char *bytes, size_t size);

/* A JSON string, with U+FFFD for each byte that is not UTF-8. */
json_t *text_to_json(const char *bytes, size_t size);

/* As text_to_json(), for a C string. NULL gives JSON's null. */
json_t *text_or_null(const char *string);

/* The length of @bytes without a final character that is still incomplete: what a stream can pass on now. */
size_t text_whole_length(const char *bytes, size_t size);

/* Returns what follows a byte order mark, if there is one, and reduces *@size to match. */
const char *text_skip_bom(const char *bytes, size_t *size);

/* Whether @bytes match the regular expression @pattern. The first call compiles it into *@cache, a static. */
bool text_matches(const char *bytes, size_t size, const char *pattern, GRegex **cache);

/* One line of JSON, with its newline. */
GString *json_to_line(const json_t *value);
