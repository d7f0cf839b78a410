/* The state of one cell while it runs. Private to this folder. */
#pragma once

#include "engine/interpreter/interpreter.h"

struct cell {
	struct interpreter *interpreter;
	struct run *run;
	struct run_io io;
	struct relay relay;
	/* The guest's watch on the interpreter, for the length of this cell. */
	struct process watch;
	const char *loss; /* for the hint: what happened to the interpreter, as "had to be killed" */

	bool ready;
	bool done;
	pid_t standby_pid;    /* once it has taken over */
	char *standby_losses; /* what it could not keep, as phrases between semicolons; or NULL */

	int64_t deadline_us;
	enum outcome stopped_as; /* why it is being stopped; OUTCOME_OK until then */
	int stop_steps;
	bool interrupt_delivered; /* a driver ignores an interrupt until it has read the cell */
	bool killed;
};
