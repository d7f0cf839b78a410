/*
 * Private to the files that implement background.h. Each calls only those above it:
 *
 *   background_memory.c  the budgets for logs and results
 *   background.c         the handle
 *   background_io.c      reading, waiting, input and signals
 *   background_table.c   an instance's list of processes
 *   background_start.c   starting one, and its thread
 *
 * Locks are taken in this order: the table's or a process's `input_lock`, then a budget's, then a process's
 * `lock`.
 */
#pragma once

#include <stdatomic.h>

#include "base/reservation.h"
#include "sandbox/processes/background.h"

struct background {
	char id[17];
	json_t *description; /* the fields that never change */
	json_t *note;
	struct reservation note_memory;
	bool in_interpreter; /* it is a cell or a shell's command */
	bool on_terminal;
	bool attached;
	bool echo_input;

	/*
	 * The process's entries in its sandbox's budget and the server's. Each is guarded by that budget's
	 * lock.
	 */
	struct membership {
		struct log_budget *budget;
		GList link;
	} memberships[2];

	/* Held for the whole of a write, so that two callers' input is never mixed. */
	GMutex input_lock;
	int input_fd;

	GMutex lock; /* for all that follows */
	GCond state_changed;
	int run_control_fd;
	pid_t pid;
	struct winsize terminal_size;
	bool started;
	bool announced; /* background_start has returned the handle, so it can no longer fail */
	bool ended;
	bool start_failed; /* no code ran, and @start_error says why */
	struct error start_error;
	int64_t ended_us;
	struct run_result result;
	struct output_log log;
	uint64_t acknowledged_offset; /* if attached; BACKGROUND_END once its reader has let go */
	int room_fd; /* if attached, an eventfd that wakes its thread when the reader catches up */
	bool awaits_room;
	GSList *waiters; /* of struct waiter */

	atomic_size_t held_bytes;         /* the log and the next two. It may be read without the lock */
	size_t stream_bytes, event_bytes; /* of the result, once the cuts below are applied */
	size_t stream_cap_bytes;          /* a cut that is still to be applied, or 0 */
	bool events_dropped;
};

/* A thread that is blocked in background_wait. */
struct waiter {
	int event_fd;
	bool wants_output;
};

/* background_memory.c */

struct log_budget *log_budget_new(void); /* a sandbox's */
void log_budget_unref(struct log_budget *budget);
void background_join_budgets(struct background *process, struct log_budget *sandbox_budget);
void background_leave_budgets(struct background *process);

/*
 * Update the budgets after the log or the result has changed. Call with the process's lock held. Only the
 * process's own thread may call the second, which also applies any pending cuts.
 */
void background_count_log(struct background *process);
void background_count_result(struct background *process, struct run_result *result);

/* Cuts processes down if a budget is exceeded. Call after either of those, without the process's lock. */
void background_enforce_budgets(struct background *process);

/* background.c */

/* Returns a handle that has no id, descriptors or budgets yet. */
struct background *background_new(const struct run_request *request,
				  const struct background_options *options);

/* background_io.c */

/* Call these two with the process's lock held. */
bool background_is_ahead_of_reader(const struct background *process);
void background_wake_waiters(const struct background *process);

/* background_table.c */

/* Gives the process an id and lists it. Fails with ERROR_BUSY if the list is full of running ones. */
int background_table_add(const struct sandbox_use *use, struct background *process, struct error *error);
void background_table_remove(const struct sandbox_use *use, struct background *process);
