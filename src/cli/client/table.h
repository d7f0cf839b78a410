/* What the management subcommands print: a table for people, or JSON for scripts. */
#pragma once

#include "cli/common/options.h"
#include "util/text.h"

struct column {
	const char *title;
	const char *member;
};

int print_json(const json_t *value, struct error *error);

/* Prints an array of objects as a table; with --json, as it is. @columns ends with a zeroed one. */
int print_items(const struct options *options, const json_t *items, const struct column *columns,
		struct error *error);

/* Prints the one @member that a script would want, on a line; with --json, the whole object. */
int print_member(const struct options *options, const json_t *object, const char *member,
		 struct error *error);
