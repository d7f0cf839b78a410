/* The state of one cell while it runs. Private to this folder. */
#pragma once

#include "engine/interpreter/interpreter.h"

struct cell {
	struct interpreter *interpreter;
	struct run *run;
	struct run_io io;
	struct relay relay;
	struct process watch;
	const char *loss; /* when the state was lost or restored, for the hint */

	bool ready;
	bool done;
	pid_t standby_pid;    /* once it has taken over */
	char *standby_losses; /* what it could not keep, as phrases that semicolons divide; or NULL */

	int64_t deadline_us;
	enum outcome stopped_as; /* OUTCOME_OK while nobody has stopped it */
	int stop_steps;
	bool interrupt_delivered; /* a driver ignores one that comes before it has read the cell */
	bool killed;
};
