/* Private to the files that implement background.h. */
#pragma once

#include "engine/live/background.h"

struct background {
	char id[17];
	json_t *description; /* the fields that never change */
	json_t *note;
	bool on_terminal;
	bool attached;
	bool echo_input;

	/* Held for the whole of a write, so that two callers' input is never mixed. */
	GMutex input_lock;
	int input_fd;

	GMutex lock; /* for all that follows */
	GCond progressed;
	int steer_fd;
	pid_t pid;
	struct winsize terminal_size;
	bool started, announced, ended;
	bool refused; /* no code ran, and @refusal says why */
	struct error refusal;
	int64_t ended_us;
	struct run_result result;
	struct output_log log;
	uint64_t acknowledged_offset; /* of an attached one; BACKGROUND_END once it is cancelled */
	int room_fd; /* an eventfd that wakes an attached one's thread once its reader has caught up */
	bool awaits_room;
	GSList *waiters; /* of struct waiter */
};

/* Somebody in background_wait. */
struct waiter {
	int event_fd;
	bool wants_output;
};

/* Call these two with the lock held. */
bool background_is_ahead_of_reader(const struct background *process);
void background_wake_waiters(const struct background *process);

/* Gives the process an id and lists it. Fails with ERROR_BUSY if the list is full of running ones. */
int background_enlist(const struct visit *visit, struct background *process, struct error *error);
void background_delist(const struct visit *visit, struct background *process);
