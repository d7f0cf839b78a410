/*
 * Using a long-lived sandbox. Its record and files last until it is deleted; its box lasts for one life, from
 * a start to a stop, a crash or a restart of the server. Whatever works in the box does so during a visit.
 */
#pragma once

#include "engine/box/box_view.h"

struct sandbox;
struct life;

struct visit {
	struct site site; /* valid until the visit ends, though a stop may end the box beneath it */
	struct sandbox *sandbox;
	struct life *life;
	bool is_call; /* it is from visit_begin, not a copy that background work holds */
};

/*
 * Begins a visit, first rebuilding the box if it has died, and restoring the packages of one that has moved.
 * A stopped or deleted sandbox is an error. While any visit lasts, the sandbox is not idle. Any thread may
 * call.
 */
int visit_begin(struct visit *visit, struct sandbox *sandbox, struct error *error);

/* Another visit to the same life, for a thread that will outlast its caller's. */
struct visit visit_copy(const struct visit *visit);

/* Accepts a zeroed visit. */
void visit_end(struct visit *visit);
#define cleanup_visit __attribute__((cleanup(visit_end)))

/* Something kept for as long as a life lasts, such as its table of contexts. It does its own locking. */
struct resident_kind {
	void *(*create)(void);
	/* Called once the box has ended and the last visit is over. */
	void (*free)(void *resident);
	/*
	 * Optional: appends the pid_t of each process of its own that merely waits for calls, such as an
	 * interpreter or a shell. Any other process in the box keeps the sandbox from being
	 * idle.
	 */
	void (*list_waiting)(void *resident, GArray *pids);
};

/* The life's one resident of this kind, made on first use. */
void *visit_resident(const struct visit *visit, const struct resident_kind *kind);

struct engine *visit_engine(const struct visit *visit);

/* Whether an earlier life of this sandbox has ended, taking its processes and variables with it. */
bool visit_follows_loss(const struct visit *visit);

/* A sentence on what the last life took with it, or NULL. It is given once: here, or as a run's `notice`. */
const char *visit_take_notice(const struct visit *visit);
