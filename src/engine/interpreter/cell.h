/* Running one cell: sending it, following it, stopping it, and carrying on after the interpreter's death. */
#pragma once

#include <stdatomic.h>

#include "engine/interpreter/driver.h"

/* What a context keeps between cells. It is for the thread whose turn it is, but for the last two members. */
struct interpreter {
	const struct language *language;
	struct driver *driver; /* NULL until a cell needs one */
	char *cwd;             /* as the last cell left it */
	int64_t cells;
	const char *untold_loss; /* how its state was lost, if no result has said so yet */

	int interrupt_fd;   /* an eventfd that cancels the running cell */
	atomic_bool ending; /* set before that, to kill the interpreter too */
};

/* Returns as run_perform does, with the result's `state` set and explained in its hint. */
int cell_perform(struct interpreter *interpreter, struct run *run, struct error *error);

/* Resolves @path, which must name a folder. Returns NULL on failure. */
char *cell_resolve_folder(const struct box_view *view, const char *path, struct error *error);
