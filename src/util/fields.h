/* Reading a JSON object into a struct, by a table. Every error is ERROR_INVALID and names the field. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "util/text.h"

struct field;

/* Checks @value and stores it at @target, freeing what was there. */
typedef int field_reader(const struct field *field, json_t *value, void *target, struct error *error);

struct field {
	const char *name; /* NULL ends a table */
	field_reader *read;
	size_t offset;
	double least, most; /* for numbers */
};

struct field_set {
	const struct field *fields;
	void *base;
};

/*
 * Reads each member of @object into the set that has its name. An unknown name is an error; a null is
 * skipped.
 */
int fields_read(json_t *object, const struct field_set *sets, size_t set_count, struct error *error);

/* The readers, each with the type of its target. */
field_reader read_boolean;     /* bool */
field_reader read_string;      /* char *, with no NUL in it */
field_reader read_strings;     /* char **, from an array */
field_reader read_text;        /* GBytes *, from any string */
field_reader read_content;     /* GBytes *, from a string or {"base64": …} */
field_reader read_variables;   /* char ** of NAME=VALUE, from an object; adds to those already there */
field_reader read_labels;      /* json_t *, an object of strings */
field_reader read_count;       /* uint32_t */
field_reader read_megabytes;   /* uint64_t bytes */
field_reader read_thousandths; /* uint32_t, from a number with fractions */
field_reader read_seconds;     /* int64_t milliseconds, rounded up */
field_reader read_json;        /* json_t *, anything */

/* Whether @value is a string that read_string would accept. */
bool is_short_string(const json_t *value);
