/* Tools' arguments, as tables from which both the schema and the check are made. */
#pragma once

#include "base/error.h"
#include "util/text.h"

enum argument_type {
	ARGUMENT_TEXT,   /* any string */
	ARGUMENT_STRING, /* without NUL */
	ARGUMENT_COUNT,
	ARGUMENT_SECONDS,
	ARGUMENT_BOOLEAN,
	ARGUMENT_STRINGS,
	ARGUMENT_VARIABLES,
};

enum argument_presence {
	OPTIONAL,
	REQUIRED,
	UNLISTED,  /* accepted, for prompts that were written for other servers */
	HTTP_ONLY, /* in the schema only on the HTTP transport */
};

struct argument {
	const char *name; /* NULL ends a table */
	enum argument_type type;
	const char *description; /* may be NULL */
	enum argument_presence presence;
	const char *alias; /* a second name that is accepted but not listed, or NULL */
};

json_t *arguments_schema(const struct argument *table, bool on_http);

/*
 * Checks @given, which may be NULL, and returns a copy with aliases resolved. Nulls are left out, and so are
 * empty strings that are not required.
 */
json_t *arguments_check(const struct argument *table, json_t *given, struct error *error);
