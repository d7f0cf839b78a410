/* Runs in the foreground, which a second caller can cancel while the first is still waiting. */
#pragma once

#include "engine/relay.h"
#include "engine/sandbox/visit.h"

/* Starts zeroed. It must stay where it is, and end before its visit does. */
struct attendance {
	struct run_io io;
	struct roll *roll;
	int steer_fds[2];
};

/* Returns what to run with in place of @io, or NULL. A run that has its own steering is left to that. */
const struct run_io *attendance_begin(struct attendance *attendance, const struct visit *visit,
				      const struct run_io *io, struct error *error);
void attendance_end(struct attendance *attendance);
#define cleanup_attendance __attribute__((cleanup(attendance_end)))

/* Returns how many runs it cancelled, without waiting for them to end. */
int attended_cancel_all(const struct visit *visit);
