/* Subcommands that manage one kind of thing on a server, by a verb such as `ls`. */
#pragma once

#include "cli/client/rest_client.h"
#include "cli/client/table.h"

enum {
	MANY_OPERANDS = 1 << 20
};

struct action {
	const char *verb;     /* NULL ends a table */
	unsigned least, most; /* operands after the verb */
	int (*perform)(struct rest_client *client, const struct options *options, struct error *error);
};

/* Performs the action that the first operand names. */
int action_dispatch(const struct action *actions, const struct options *options, struct error *error);

/* Gets @path, a list that comes in one page, and prints it. */
int action_print_list(const struct rest_client *client, const struct options *options, const char *path,
		      const struct column *columns, struct error *error);

/* Deletes each of @names beneath @path, up to the first that fails. */
int action_delete_each(const struct rest_client *client, const char *path, char *const *names,
		       struct error *error);
