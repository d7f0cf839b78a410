/*
 * Giving a cell a live interpreter to run in. When one dies, its standby takes over if it has one; otherwise
 * the next cell starts a new one. Private to this folder.
 */
#pragma once

#include "engine/interpreter/cell_state.h"

/* Between these two calls, the driver's output goes to the cell's result instead of the backlog. */
void cell_attach(struct cell *cell);
void cell_detach(struct cell *cell);

/* Detaches the cell and frees the driver. */
void cell_discard_driver(struct cell *cell);

/*
 * Starts or replaces the interpreter if need be, and sets the cell's @watch on it. Returns 1 then; 0 if a new
 * interpreter died as it started, which becomes the cell's result; or -1.
 */
int cell_watch_interpreter(struct cell *cell, struct error *error);

/* Makes the exit of @process the cell's result. The standby then takes over, or the driver is discarded. */
int cell_handle_exit(struct cell *cell, const struct process *process, struct error *error);
