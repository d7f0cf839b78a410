/*
 * The structures behind registry.h and sandbox.h. They are shared by the three folders that change a
 * sandbox's state: core, runs and snapshots. All other code uses those two headers.
 *
 * The registry's @lock is the one mutex for every sandbox's state, and is held only for moments. A slow
 * change holds the sandbox's operation lock (operation_lock.h). A sandbox's @record and @instance change only
 * under both locks, so either is enough to read them.
 *
 * Locks are taken in this order: the operation lock, an instance's, its instance data's,
 * @saved_contexts_lock, and last either the registry's or the store's.
 */
#pragma once

#include "sandbox/core/instance.h"
#include "sandbox/core/operation_lock.h"
#include "sandbox/core/registry.h"
#include "sandbox/core/store.h"

struct registry {
	struct engine *engine;
	struct store *store;
	struct history *history;
	struct sandbox_spec defaults;
	struct limits ceilings;
	uint64_t snapshot_quota_bytes;
	unsigned server_number;
	char shared_id[SANDBOX_NAME_SIZE]; /* or "" */
	struct expiry_threads *expiry;

	GMutex lock;
	GCond capacity_freed;
	GCond changed; /* a claim was released, or the last instance was freed */
	GHashTable *by_id;
	GTree *by_age;     /* holds the references */
	GPtrArray *claims; /* the sandbox_params of each create that is under way */
	int64_t last_created_us;
	uint64_t capacity_used;
	unsigned instances;
	struct registry_counts counts;
	bool closing;
};

/* The part of a sandbox that can change, as it is stored. */
struct record {
	enum sandbox_state state;
	const struct sandbox_spec *spec; /* shared with uses, so replaced and never changed */
	int64_t expires_us;
};

struct sandbox {
	struct registry *registry;
	char id[SANDBOX_NAME_SIZE];
	uint64_t tenant;
	char *name;
	char *idempotency_key;
	char *params_digest;
	int64_t created_us; /* no two have the same */

	GMutex saved_contexts_lock; /* held while its saved contexts are read or written */
	struct operation_lock operation_lock;
	struct record record;
	struct instance *instance; /* or NULL */
	bool had_instance;
	struct attempt_log attempts; /* made to get its current box; for the next run's result */

	/* Under the operation lock. It is thawed when the instance ends. */
	struct freeze_state freeze;

	/* For expiry.c. While @is_with_expiry, it is queued, or one of the expiry threads is handling it. */
	bool is_with_expiry;
	int64_t retry_us;   /* after a failure, the sandbox is left alone until then */
	int64_t sampled_us; /* when @sampled_cpu_us was read, half-way through the idle timeout */
	uint32_t sampled_cpu_us;

	/* Under the registry's lock: */
	unsigned uses;
	int64_t active_us;
	int64_t stored_active_us;
	enum loss loss; /* the one that no caller has yet been told of */
};

/* capacity.c */

/* Checks @requested against the operator's ceilings. A limit no higher than in @current, if given, passes. */
int ceilings_check(const struct registry *registry, const struct limits *requested,
		   const struct limits *current, struct error *error);

/*
 * One unit of capacity is held by each one-shot run, and by each running or paused sandbox even while it has
 * no box, as after a restart. Taking one waits a short time, and then fails with ERROR_BUSY.
 */
int capacity_take(struct registry *registry, struct error *error);
void capacity_release(struct registry *registry);

/* sandbox.c */

struct sandbox *sandbox_new(struct registry *registry, const struct sandbox_spec *spec);
int fail_no_sandbox(const char *id, struct error *error);
char *sandbox_folder(const struct sandbox *sandbox); /* the path of its files, which the caller frees */
void sandbox_touch(struct sandbox *sandbox);         /* sets the time of its last use to now */

/* update.c: applies to @spec, a copy of the sandbox's, the @changes that sandbox_update takes. */
int spec_read_changes(const struct sandbox *sandbox, struct sandbox_spec *spec, json_t *changes,
		      struct error *error);

/*
 * lifecycle.c. Call these with the operation lock held. *@ended gets the instance that was ended, if any, for
 * the caller to unref after it has released that lock.
 */
int sandbox_commit_state(struct sandbox *sandbox, enum sandbox_state state, struct error *error);
int sandbox_pause_locked(struct sandbox *sandbox, struct error *error);
int sandbox_resume_locked(struct sandbox *sandbox, struct error *error);
int sandbox_stop_locked(struct sandbox *sandbox, struct instance **ended, struct error *error);
int sandbox_delete_locked(struct sandbox *sandbox, struct instance **ended, struct error *error);

/* usage.c: reads the box's usage into the instance's meter, unless the box is frozen. */
void usage_refresh(struct instance *instance, uint64_t cpu_millis);

/*
 * copy_files.c: opens @staging, and copies into its folder @inner the sandbox's files as they are at one
 * instant. It takes the operation lock, and freezes a running sandbox meanwhile.
 */
int sandbox_copy_files(struct sandbox *sandbox, struct staging_dir *staging, const char *inner,
		       struct error *error);

/* registry.c: returns the server's number, then @letter, then random digits. The caller frees it. */
char *registry_new_id(const struct registry *registry, char letter);

/* records.c. record_write only stores @record; record_commit then also makes it the sandbox's own. */
int record_write(struct sandbox *sandbox, const struct record *record, struct error *error);
int record_commit(struct sandbox *sandbox, struct record record, struct error *error);
int record_erase(struct registry *registry, const char *id, struct error *error);
int records_load(struct registry *registry, struct error *error);

/* expiry.c: the threads that enforce lifetimes and idle timeouts. Stop them once the registry is closing. */
struct expiry_threads *expiry_start(struct registry *registry, struct error *error);
void expiry_stop(struct expiry_threads *expiry); /* accepts NULL */

static inline bool record_has_expired(const struct record *record)
{
	return record->expires_us && record->expires_us <= g_get_real_time();
}

/* With the registry's lock held. */
static inline void registry_insert(struct registry *registry, struct sandbox *sandbox)
{
	g_hash_table_insert(registry->by_id, sandbox->id, sandbox);
	g_tree_insert(registry->by_age, &sandbox->created_us, sandbox_ref(sandbox));
}

/* With the registry's lock held. */
static inline void registry_remove(struct registry *registry, struct sandbox *sandbox)
{
	g_hash_table_remove(registry->by_id, sandbox->id);
	g_tree_remove(registry->by_age, &sandbox->created_us);
}
