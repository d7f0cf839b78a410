/* JSON as it arrives from outside. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define JSON_TEXT_MAX_DEPTH 64

/*
 * Parses an object or an array, after a byte-order mark if there is one. Duplicate keys and nesting past
 * JSON_TEXT_MAX_DEPTH are refused; strings may hold NUL, so mind json_string_length(). Returns a value that
 * the caller owns, or NULL with an ERROR_INVALID that names the position.
 */
json_t *json_text_parse(const char *text, size_t size, struct error *error);

/*
 * From the text of an object that may be faulty or cut short: its first member called @name, if that is a
 * sound value and neither an object nor an array. The caller owns it; else NULL.
 */
json_t *json_text_salvage(const char *text, size_t size, const char *name);
