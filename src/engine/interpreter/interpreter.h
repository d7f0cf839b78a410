/* What a context or a persistent shell keeps between cells. */
#pragma once

#include <stdatomic.h>

#include "engine/interpreter/driver.h"

struct interpreter {
	/* Only for the thread that is running a cell: */
	const struct language *language;
	struct driver *driver; /* NULL until a cell needs one */
	char *cwd;             /* as the last cell left it */
	int64_t cells;
	const char *unreported_loss; /* how its state was lost, if no result has said so yet */

	/* For any thread: */
	int interrupt_fd;   /* an eventfd that cancels the running cell */
	atomic_bool ending; /* set before writing to @interrupt_fd, to kill the interpreter too */
};
