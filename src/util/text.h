/* Bytes from a sandbox, as text and JSON. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* Unlike GLib, these count NUL as text. */
bool text_is_valid(const char *bytes, size_t size);

/* A JSON string, with U+FFFD for each byte that is not UTF-8. */
json_t *text_to_json(const char *bytes, size_t size);

/* The same for a C string; JSON's null for NULL. */
json_t *text_or_null(const char *string);

/* How much of @bytes to pass on now: all but a last character whose remaining bytes are still to come. */
size_t text_whole_length(const char *bytes, size_t size);

/* Steps over a byte order mark. */
const char *text_skip_bom(const char *bytes, size_t *size);

/* One line of JSON, with its newline. */
GString *json_to_line(const json_t *value);
