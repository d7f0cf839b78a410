/*
 * Using a long-lived sandbox. Its record and files last until it is deleted; its box lasts for one life, from
 * a start to a stop, a crash or a restart of the server. Whatever works in the box does so during a visit.
 */
#pragma once

#include "engine/box/box_view.h"

struct sandbox;
struct instance;

struct sandbox_use {
	struct box_view view; /* valid until the visit ends, though a stop may end the box beneath it */
	struct sandbox *sandbox;
	struct instance *instance;
	bool is_call; /* it is from sandbox_use_begin, not a copy that background work holds */
};

/*
 * Begins a visit, first rebuilding the box if it has died, and restoring the packages of one that has moved.
 * A stopped or deleted sandbox is an error. While any visit lasts, the sandbox is not idle. Any thread may
 * call.
 */
int sandbox_use_begin(struct sandbox_use *use, struct sandbox *sandbox, struct error *error);

/* Another visit to the same life, for a thread that will outlast its caller's. */
struct sandbox_use sandbox_use_copy(const struct sandbox_use *use);

/* Accepts a zeroed visit. */
void sandbox_use_end(struct sandbox_use *use);
#define cleanup_sandbox_use __attribute__((cleanup(sandbox_use_end)))

/* Something kept for as long as a life lasts, such as its table of contexts. It does its own locking. */
struct instance_data_kind {
	void *(*create)(void);
	/* Called once the box has ended and the last visit is over. */
	void (*free)(void *data);
	/*
	 * Optional: appends the pid_t of each process of its own that merely waits for calls, such as an
	 * interpreter or a shell. Any other process in the box keeps the sandbox from being
	 * idle.
	 */
	void (*list_waiting)(void *data, GArray *pids);
};

/* The life's one resident of this kind, made on first use. */
void *instance_data_get(const struct sandbox_use *use, const struct instance_data_kind *kind);

struct engine *sandbox_use_engine(const struct sandbox_use *use);

/* Whether an earlier life of this sandbox has ended, taking its processes and variables with it. */
bool sandbox_use_follows_loss(const struct sandbox_use *use);
