/* One box of a sandbox, and what lasts as long as that box. */
#pragma once

#include "backend/process.h"
#include "engine/supply/attempt_log.h"
#include "engine/supply/staging_dir.h"
#include "sandbox/core/use.h"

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

/* The latest reading of a life's box, and the share of its processors that it used up to a mark. */
struct usage_meter {
	struct box_usage latest;
	int64_t marked_us;
	uint64_t marked_cpu_us;
	double percent;
	bool has_percent;
};

/* The sandbox holds one reference to its present life, and each visit another. */
struct instance {
	struct registry *registry;
	struct box *box;
	bool follows_loss;
	struct attempt_log attempts; /* of restoring its packages and services */
	enum loss ending;            /* under the registry's lock: why it is being ended, once it is */
	unsigned calls; /* under the registry's lock: its visits, but for those of background work */

	GMutex lock;  /* guards all below */
	GArray *data; /* in the order they were made */
	struct usage_meter meter;
	enum {
		PACKAGES_READY,
		PACKAGES_TO_RESTORE,
		PACKAGES_RESTORING
	} packages;
	GCond packages_restored;
};

/* visit.c. Beginning and ending a life are for the sandbox's turn, which beginning lends. */
int instance_begin_new(struct sandbox *sandbox, const struct staging_dir *files /* or NULL */,
		       struct error *error);
int instance_begin_again(struct sandbox *sandbox, struct error *error);
int instance_set_network(struct sandbox *sandbox, const struct sandbox_spec *spec, struct error *error);
/* Fetches what a remote's background processes have written since the last call. */
void instance_save_remote_files(struct sandbox *sandbox);
int instance_ensure_live(struct sandbox *sandbox, struct instance **ended, struct error *error);
int instance_freeze(struct sandbox *sandbox, struct error *error);
struct instance *instance_end(struct sandbox *sandbox, enum loss loss);
/* With the registry's lock held: whether its box is about to be ended by a service, and no call is using it.
 */
bool instance_should_move(const struct sandbox *sandbox);
struct sandbox_use instance_use(struct sandbox *sandbox); /* to the life that it has, as it is */
struct instance *
instance_ref_current(struct sandbox *sandbox); /* or NULL. It needs no turn, and is not use */
struct box_activity instance_read_activity(struct instance *instance);
void instance_unref(struct instance *instance); /* accepts NULL */

static inline void instance_unref_indirect(struct instance **instance)
{
	instance_unref(*instance);
}
#define cleanup_instance __attribute__((cleanup(instance_unref_indirect)))
