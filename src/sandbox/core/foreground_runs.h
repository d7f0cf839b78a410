/* Runs in the foreground, which a second caller can cancel while the first is still waiting. */
#pragma once

#include "engine/run/relay.h"
#include "sandbox/core/use.h"

/* One such run. Starts zeroed, must not be moved, and must end before its sandbox_use does. */
struct foreground_run {
	struct run_io io;
	struct foreground_runs *table;
	int run_control_fds[2];
};

/*
 * Returns the I/O to run with in place of @io, or NULL. A run that already has a run control descriptor is
 * returned as it is, and is cancelled only through that.
 */
const struct run_io *foreground_run_begin(struct foreground_run *run, const struct sandbox_use *use,
					  const struct run_io *io, struct error *error);
void foreground_run_end(struct foreground_run *run);
#define cleanup_foreground_run __attribute__((cleanup(foreground_run_end)))

/*
 * A run that is blocked writing its stream cannot notice that it was cancelled. So whoever cancels the run
 * watches its client for a moment, and hangs up on a client that has stopped reading.
 */
struct stall_watch {
	int client_fd;      /* -1 if the run does not stream */
	int run_control_fd; /* hangs up when the run ends */
	int64_t begun_us;
};

/* Call while holding the lock that keeps the run from ending. */
struct stall_watch stall_watch_begin(const struct run_io *io);

/* Call with no lock held. Returns once the run has ended or its client is dropped, or in about 2 seconds. */
void stall_watch_finish(struct stall_watch *watch);

/* Returns how many runs it cancelled. They may not have ended yet. */
int foreground_runs_cancel_all(const struct sandbox_use *use);
