/*
 * A life's table of contexts and shells. Its lock also guards the queue of cells at each, and is held for
 * every call here but context_table_of. The table outlasts the life as a roster, though no interpreter does.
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
	bool inherited; /* from an earlier life */
	bool used;      /* it has had a cell, in this life or an earlier one, so it has state to lose */

	bool busy;
	bool interrupted; /* since this turn began */
	GQueue waiting;   /* of int *: an eventfd each, written as the turn is handed to it */
	char *shown_cwd;  /* the interpreter's, as they stood between turns */
	int64_t shown_cells;
	const struct run_io *running_io; /* of the cell that is running, or NULL */
};

struct context_table {
	GMutex lock;
	GPtrArray *contexts;
	bool is_loaded; /* it has those of the last life */
};

void context_release(void *context);
bool context_is_default(enum context_kind kind, const char *id);

struct context_table *context_table_of(const struct sandbox_use *use, struct error *error);

/* A default context is made if need be, and so is a shell if @make_shell. */
struct context *context_table_find(struct context_table *table, const struct sandbox_use *use,
				   struct context_name name, bool make_shell, struct error *error);

/* Fails unless the new context is stored. */
struct context *context_table_create(struct context_table *table, const struct sandbox_use *use,
				     const struct context_name *name, const char *cwd, struct error *error);

/*
 * Takes it out, leaving the caller the table's reference. With @replace, one that is as new takes its place.
 */
int context_table_steal(struct context_table *table, const struct sandbox_use *use, struct context *context,
			bool replace, struct error *error);

void context_table_mark_used(struct context_table *table, const struct sandbox_use *use,
			     struct context *context);
