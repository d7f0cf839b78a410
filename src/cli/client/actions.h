/* Subcommands that manage one kind of thing on a server, by a verb such as `ls`. */
#pragma once

#include "cli/client/rest_client.h"
#include "cli/client/table.h"

enum {
	MANY_OPERANDS = 1 << 20
};

struct remote_action {
	const char *verb;     /* NULL ends a table */
	unsigned least, most; /* operands after the verb */
	int (*perform)(struct remote *remote, const struct options *options, struct error *error);
};

/* Performs the action that the first operand names. */
int remote_act(const struct remote_action *actions, const struct options *options, struct error *error);

/* For a list that comes in one page. */
int remote_print_list(const struct remote *remote, const struct options *options, const char *path,
		      const struct column *columns, struct error *error);

/* Deletes each of @names beneath @path, up to the first that fails. */
int remote_delete_each(const struct remote *remote, const char *path, char *const *names,
		       struct error *error);
