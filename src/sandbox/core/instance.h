/*
 * An instance is one box of a long-lived sandbox, with all that lasts only as long as that box: from a start
 * to a stop, a crash, a rollback or a restart of the server. Like state.h, this is for the folders core, runs
 * and snapshots. Others reach an instance through use.h.
 */
#pragma once

#include "backend/process.h"
#include "engine/supply/attempt_log.h"
#include "engine/supply/staging_dir.h"
#include "sandbox/core/use.h"

/* Why a sandbox lost its processes and variables. Each has a notice in sandbox/runs/runs.c. */
enum loss {
	LOSS_NONE,
	LOSS_CRASH,
	LOSS_REMOTE,
	LOSS_MOVE, /* from a remote box that its service was about to end */
	LOSS_RESTART,
	LOSS_STOP,
	LOSS_ROLLBACK,
	LOSS_COPY,
	LOSS_DELETE,
};

/* What is going on in a box. */
struct box_activity {
	bool has_work;   /* a process that does more than wait for calls */
	uint32_t cpu_us; /* used so far by all its processes; it wraps */
};

/* The latest usage of an instance's box, and the share of its CPUs that it used in the span to @marked_us. */
struct usage_meter {
	struct box_usage latest;
	int64_t marked_us;
	uint64_t marked_cpu_us;
	double percent;
	bool has_percent;
};

/* The sandbox holds one reference to its current instance, and each use holds another. */
struct instance {
	struct registry *registry;
	struct box *box;
	bool follows_loss;
	struct attempt_log attempts; /* of restoring its packages and services */
	enum loss ending;            /* under the registry's lock: why it is being ended, once it is */
	unsigned calls;              /* under the registry's lock: its uses, not counting background work */

	GMutex lock;  /* guards all below */
	GArray *data; /* of struct instance_data, in the order they were made */
	struct usage_meter meter;
	enum {
		PACKAGES_READY,
		PACKAGES_TO_RESTORE,
		PACKAGES_RESTORING
	} packages;
	GCond packages_restored;
};

/* Any thread may call these, without the operation lock. */

/*
 * Returns a reference to the sandbox's instance, or NULL. The reference does not keep the sandbox from being
 * idle.
 */
struct instance *instance_ref_current(struct sandbox *sandbox);
void instance_unref(struct instance *instance); /* accepts NULL */

static inline void instance_unref_indirect(struct instance **instance)
{
	instance_unref(*instance);
}
#define cleanup_instance __attribute__((cleanup(instance_unref_indirect)))

/* Asks the guest for its processes, which may take seconds. */
struct box_activity instance_read_activity(struct instance *instance);

/*
 * Whether a remote service is about to end the sandbox's box, and no call is using that box. Call with the
 * registry's lock held.
 */
bool instance_should_move(const struct sandbox *sandbox);

/* Call the rest with the operation lock held. Those that build a box lend that lock meanwhile. */

/* Builds a new sandbox's first box, on @files if they are not NULL. */
int instance_begin_new(struct sandbox *sandbox, const struct staging_dir *files, struct error *error);

/* Builds a box on the files that the sandbox already has. */
int instance_begin_again(struct sandbox *sandbox, struct error *error);

/*
 * Builds a new box if the sandbox has none, or its box is dead or should move. *@ended gets the instance that
 * was replaced, as from instance_end.
 */
int instance_ensure_live(struct sandbox *sandbox, struct instance **ended, struct error *error);

/* Ends the box. Returns its instance, to unref after releasing the operation lock; NULL if there was none. */
struct instance *instance_end(struct sandbox *sandbox, enum loss loss);

/* Begins a use of the instance that the sandbox has, even if its box is dead. It is defined in use.c. */
struct sandbox_use instance_use(struct sandbox *sandbox);

/* These do nothing to a sandbox that has no box. */
int instance_set_network(struct sandbox *sandbox, const struct sandbox_spec *spec, struct error *error);
int instance_freeze(struct sandbox *sandbox, struct error *error);

/* Fetches the files that a remote box's background processes have written since the last run. */
void instance_save_remote_files(struct sandbox *sandbox);
