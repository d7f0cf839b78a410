/* Private to the files that implement cell.h. */
#pragma once

#include "engine/interpreter/cell.h"

enum {
	NUDGE_MS = 100,
	GRACE_NUDGES = 10,
};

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
	int nudges;
	bool interrupt_heard; /* a driver ignores one that comes before it has read the cell */
	bool killed;
};

/* cell_follow.c */

/* Returns whether the driver had sent anything. */
bool cell_take_events(struct cell *cell);

/* Returns 1 once *@goal holds, 0 if @process ended first, or -1 if the guest has failed. */
int cell_follow(struct cell *cell, const struct process *process, const bool *goal, struct error *error);

/* cell_succession.c. While a cell is attached, the driver's output is its own and not the backlog's. */
void cell_attach(struct cell *cell);
void cell_detach(struct cell *cell);
void cell_discard_driver(struct cell *cell);

/*
 * Returns 1 once @watch is on a live interpreter; or 0 if one died as it started, which is the cell's result.
 */
int cell_watch_interpreter(struct cell *cell, struct error *error);

/* Makes the end of @process the cell's result, and finds the interpreter a successor if it can. */
int cell_take_death(struct cell *cell, const struct process *process, struct error *error);

/* For the hint, when the state was not kept. */
char *cell_describe_state(const struct cell *cell);
