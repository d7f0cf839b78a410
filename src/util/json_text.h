/*
 * Parsing untrusted JSON in bounded memory. Once parsed, the three bytes of "{}," take over 200, so a limit
 * on a text's size is no limit on memory. Its values are therefore counted first.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define JSON_TEXT_MAX_DEPTH 64
#define JSON_TEXT_MAX_VALUES 100000

/*
 * As json_loadb(), but fails with ERROR_TOO_LARGE past @max_values, and as reservation_raise() does. Strings,
 * numbers, objects, arrays and the literals are values; the names of members are not.
 */
json_t *json_text_load(const char *text, size_t size, size_t flags, size_t max_values, struct error *error);

/*
 * Parses an object or an array, after a byte-order mark if there is one. Duplicate keys and nesting past
 * JSON_TEXT_MAX_DEPTH are refused; strings may hold NUL, so mind json_string_length(). Returns a value that
 * the caller owns, or NULL with an ERROR_INVALID that names the position, or as json_text_load() does for
 * JSON_TEXT_MAX_VALUES.
 */
json_t *json_text_parse(const char *text, size_t size, struct error *error);

/* About how much memory @value takes. Accepts NULL. */
size_t json_footprint(const json_t *value);

/*
 * Finds the first member called @name in the text of an object that may be malformed or cut short. Returns
 * its value, which the caller owns; or NULL if that is missing, malformed, an object or an array.
 */
json_t *json_text_salvage(const char *text, size_t size, const char *name);
