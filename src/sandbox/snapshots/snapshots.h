/*
 * Snapshots: copies of a sandbox's files, which outlive it. They hold no memory and no process. A sandbox
 * starts from one by its spec's @snapshot. Wherever one is asked for, its id or its name will do, and another
 * tenant's is ERROR_NOT_FOUND. Any thread may call.
 */
#pragma once

#include "sandbox/core/registry.h"

struct snapshot_params {
	const char *name;        /* unique among the tenant's snapshots; or NULL */
	bool replace;            /* if the name is taken, delete that snapshot instead of ERROR_CONFLICT */
	int64_t idle_timeout_ms; /* it is deleted once it has not been used for this long; 0 for never */
};

/* Idle timeouts. */
enum {
	SNAPSHOT_WEEK_MS = 7 * 24 * 3600 * 1000,
	SNAPSHOT_USUAL_TIMEOUT = -1, /* none for a snapshot with a name, and a week for one without */
};

/* The most that each tenant's may hold together, or 0 for no limit. Call it before any is made. */
void snapshots_set_quota(struct registry *registry, uint64_t bytes);

/*
 * Of a sandbox in any state; a running one is frozen meanwhile. Returns {id, name, sandbox, image,
 * size_bytes, memory_mb, disk_mb, cpus, idle_timeout, created_at, used_at}, where the limits are those that
 * the sandbox had.
 */
json_t *snapshot_create(struct sandbox *sandbox, const struct snapshot_params *params, struct error *error);

json_t *snapshot_describe(struct registry *registry, uint64_t tenant, const char *snapshot,
			  struct error *error);

/* An array, oldest first. */
json_t *snapshots_list(struct registry *registry, uint64_t tenant, struct error *error);

/* Sandboxes that were started from it have their own copies. */
int snapshot_delete(struct registry *registry, uint64_t tenant, const char *snapshot, struct error *error);

/*
 * A new, running sandbox with a copy of @source's files, and its settings but for @changes, which are as for
 * sandbox_update. @name and @changes may be NULL.
 */
struct sandbox *sandbox_fork(struct sandbox *source, const char *name, json_t *changes, struct error *error);

/*
 * Gives the sandbox the snapshot's files in place of its own, all at once, ends its processes, and starts its
 * services again. A paused sandbox becomes a running one, and a stopped one stays stopped.
 */
int sandbox_roll_back(struct sandbox *sandbox, const char *snapshot, struct error *error);
