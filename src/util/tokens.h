/* Random ids and secrets, and timestamps in JSON. */
#pragma once

#include <stdint.h>

#include "util/text.h"

/* @prefix and then @digits unpredictable hex digits, at most 64. The caller frees it. */
char *token_new(const char *prefix, size_t digits);

/* RFC 3339, in UTC; null for 0. */
json_t *time_to_json(int64_t since_1970_us);

/* The inverse of time_to_json(), exact to the millisecond. Gives 0 for anything that is not a time. */
int64_t time_from_json(const json_t *value);
