/*
 * A cell that is blocked writing to its client cannot act on its timeout. So one thread checks the clients of
 * streamed cells, and hangs up on any that has stopped reading when its cell's time is up.
 */
#pragma once

#include "engine/run/relay.h"

/* Starts zeroed. It must stay where it is, and end before its box and its client's socket do. */
struct timeout_watch {
	const struct box *box; /* NULL if nothing is watched */
	int client_fd;
	int64_t deadline_us; /* by the box's clock */
	int unsent_bytes;
	int64_t progress_us; /* when the client last took anything, or had nothing to take */
};

/* Does nothing for a run that does not stream, or has no deadline. */
void timeout_watch_begin(struct timeout_watch *watch, const struct box *box, const struct run_io *io,
			 int64_t deadline_us);
void timeout_watch_end(struct timeout_watch *watch);
#define cleanup_timeout_watch __attribute__((cleanup(timeout_watch_end)))
