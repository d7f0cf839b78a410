/*
 * Using a long-lived sandbox. Its record and files last until it is deleted; its box lasts for one instance,
 * from a start to a stop, a crash or a restart of the server. Whatever works in the box holds a `struct
 * sandbox_use` meanwhile, which keeps the instance from being freed and the sandbox from being idle.
 */
#pragma once

#include "engine/box/box_view.h"

struct sandbox;
struct instance;

struct sandbox_use {
	struct box_view view; /* valid until the use ends, though a stop may end the box first */
	struct sandbox *sandbox;
	struct instance *instance;
	bool is_call; /* it is from sandbox_use_begin, not a copy that background work holds */
};

/*
 * Begins a use, first rebuilding the box if it has died, and restoring its packages if it has moved from a
 * remote back end. A stopped or deleted sandbox is an error. Any thread may call.
 */
int sandbox_use_begin(struct sandbox_use *use, struct sandbox *sandbox, struct error *error);

/* Begins another use of the same instance, for a thread that will outlast its caller's use. */
struct sandbox_use sandbox_use_copy(const struct sandbox_use *use);

/* Accepts a zeroed use. */
void sandbox_use_end(struct sandbox_use *use);
#define cleanup_sandbox_use __attribute__((cleanup(sandbox_use_end)))

/*
 * A kind of data that lasts as long as an instance, such as its table of contexts. It does its own locking.
 */
struct instance_data_kind {
	void *(*create)(void);
	/* Called once the box has ended and the last use is over. */
	void (*free)(void *data);
	/*
	 * Optional: appends the pid_t of each of the data's processes that merely waits for calls, such as an
	 * interpreter or a shell. Any other process in the box keeps the sandbox from being idle.
	 */
	void (*list_waiting)(void *data, GArray *pids);
};

/* Returns the instance's data of this kind, which the first call creates. */
void *instance_data_get(const struct sandbox_use *use, const struct instance_data_kind *kind);

struct engine *sandbox_use_engine(const struct sandbox_use *use);

/* Whether an earlier instance of this sandbox has ended, taking its processes and variables with it. */
bool sandbox_use_follows_loss(const struct sandbox_use *use);
