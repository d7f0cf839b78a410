/* The text forms of ids, secrets and times. */
#pragma once

#include <stdint.h>

#include "util/text.h"

/* @prefix and then @digits unpredictable hex digits, at most 64. The caller frees it. */
char *token_new(const char *prefix, size_t digits);

/* RFC 3339, in UTC; null for 0. */
json_t *time_to_json(int64_t since_1970_us);

/* Reads what time_to_json wrote, which is exact to the millisecond. */
int64_t time_from_json(const json_t *value);
