/*
 * Following a cell's events to its end, and stopping it at its timeout or when it is cancelled. Private to
 * this folder.
 */
#pragma once

#include "engine/interpreter/cell_state.h"

/* A cell that must stop is interrupted at this interval, this many times; then its interpreter is killed. */
enum {
	STOP_STEP_MS = 100,
	MAX_STOP_STEPS = 10,
};

/* Applies the events that have arrived to @cell and its result. Returns whether the driver had sent anything.
 */
bool cell_read_events(struct cell *cell);

/*
 * Relays output and events until *@goal, a flag in @cell, is set. Returns 1 then, 0 if @process ended first,
 * or -1 if the guest has failed.
 */
int cell_follow(struct cell *cell, const struct process *process, const bool *goal, struct error *error);
