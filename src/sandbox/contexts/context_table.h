/*
 * Private to this folder: an instance's table of contexts and shells. Its lock also guards the queue of cells
 * at each, and must be held for every call here that takes a table. The table's entries outlast the instance,
 * as saved contexts, though no interpreter does.
 */
#pragma once

#include "engine/interpreter/cell.h"
#include "sandbox/contexts/contexts.h"

extern const char *const context_kind_names[KIND_SHELL + 1];

/* Counted: the table holds one reference, and each running or waiting cell another. */
struct context {
	enum context_kind kind;
	char *id;
	char *first_cwd;
	struct interpreter interpreter;
	int64_t created_us;
	bool inherited; /* from an earlier instance */
	bool used;      /* it has had a cell, in any instance, so it has state to lose */

	bool busy;
	bool interrupted; /* since the current cell acquired the context */
	GQueue waiting;   /* of int *: each waiting cell's eventfd, written when it may run */
	char *shown_cwd;  /* this and @shown_cells are the interpreter's, as of the last cell */
	int64_t shown_cells;
	const struct run_io *running_io; /* of the cell that is running, or NULL */
};

struct context_table {
	GMutex lock;
	GPtrArray *contexts;
	bool is_loaded; /* the saved contexts have been loaded */
};

void context_release(void *context);
bool context_is_default(enum context_kind kind, const char *id);

/* Returns the table of @use's instance, with the saved contexts loaded; or NULL. */
struct context_table *context_table_of(const struct sandbox_use *use, struct error *error);

/* A default context is made if need be, and so is a shell if @make_shell. */
struct context *context_table_find(struct context_table *table, const struct sandbox_use *use,
				   struct context_name name, bool make_shell, struct error *error);

/* Fails unless the new context is stored. */
struct context *context_table_create(struct context_table *table, const struct sandbox_use *use,
				     const struct context_name *name, const char *cwd, struct error *error);

/*
 * Removes @context, leaving the caller the table's reference. With @replace, a new context of the same name
 * takes its place.
 */
int context_table_steal(struct context_table *table, const struct sandbox_use *use, struct context *context,
			bool replace, struct error *error);

void context_table_mark_used(struct context_table *table, const struct sandbox_use *use,
			     struct context *context);
