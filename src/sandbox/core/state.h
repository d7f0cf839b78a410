/*
 * Shared by sandbox/core, sandbox/runs and sandbox/snapshots.
 *
 * The registry's @lock is the one mutex for every sandbox's state, and is held only for moments.
 *
 * A running or paused sandbox holds one of the registry's seats even while it has no box, as after a restart.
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
	GCond changed; /* a claim was given up, or the last life was freed */
	GHashTable *by_id;
	GTree *by_age;     /* holds the references */
	GPtrArray *claims; /* the orders being carried out */
	int64_t last_created_us;
	uint64_t capacity_used;
	unsigned instances;
	struct registry_counts counts;
	bool closing;
};

/* What can change of a sandbox, and is stored. */
struct record {
	enum sandbox_state state;
	const struct sandbox_spec *spec; /* shared with visits, so replaced and never changed */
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

	GMutex saved_contexts_lock; /* held while its roster is read or written */
	struct operation_lock operation_lock;
	struct record record;
	struct instance *instance; /* or NULL */
	bool had_instance;
	struct attempt_log attempts; /* to its present life */

	/* Under the turn, and for as long as the life lasts: */
	struct freeze_state freeze;

	/* The warden's own, for whichever of its threads has the sandbox in hand: */
	bool is_with_expiry;
	int64_t retry_us;   /* it failed, and leaves this one alone until then */
	int64_t sampled_us; /* when, half-way to an idle stop, it took @sampled_cpu_us */
	uint32_t sampled_cpu_us;

	/* Under the registry's lock: */
	unsigned uses;
	int64_t active_us;
	int64_t stored_active_us;
	enum loss loss; /* not yet told to a caller */
};

/* seats.c. A limit that is no higher than in @held, which may be NULL, passes whatever the ceiling. */
int ceilings_check(const struct registry *registry, const struct limits *requested,
		   const struct limits *current, struct error *error);
int capacity_take(struct registry *registry, struct error *error);
void capacity_release(struct registry *registry);

/* sandbox.c */
struct sandbox *sandbox_new(struct registry *registry, const struct sandbox_spec *spec);
int fail_no_sandbox(const char *id, struct error *error);
char *sandbox_folder(const struct sandbox *sandbox); /* the path of its files */
void sandbox_touch(struct sandbox *sandbox);         /* it has been used */
int spec_read_changes(const struct sandbox *sandbox, struct sandbox_spec *spec, json_t *changes,
		      struct error *error);

/* These are called during the sandbox's turn. Those that end a life hand it over, to unref after the turn. */
int sandbox_commit_state(struct sandbox *sandbox, enum sandbox_state state, struct error *error);
int sandbox_stop_locked(struct sandbox *sandbox, struct instance **ended, struct error *error);
int sandbox_delete_locked(struct sandbox *sandbox, struct instance **ended, struct error *error);

/* pause.c, for the sandbox's turn. Freezing succeeds if there is no live box. */
int sandbox_pause_locked(struct sandbox *sandbox, struct error *error);
int sandbox_resume_locked(struct sandbox *sandbox, struct error *error);

/* usage.c: takes a reading of the box, unless it is frozen. */
void usage_refresh(struct instance *instance, uint64_t cpu_millis);

/* copy_files.c: opens @staging, and puts in its folder @inner the sandbox's files as they are at one instant.
 */
int sandbox_copy_files(struct sandbox *sandbox, struct staging_dir *staging, const char *inner,
		       struct error *error);

/* registry.c: an id that begins with the server's number, which @letter ends. */
char *registry_new_id(const struct registry *registry, char letter);

/* records.c */
int record_write(struct sandbox *sandbox, const struct record *record, struct error *error);
int record_commit(struct sandbox *sandbox, struct record record, struct error *error);
int record_erase(struct registry *registry, const char *id, struct error *error);
int records_load(struct registry *registry, struct error *error);

/* warden.c: the threads that enforce lifetimes and idle timeouts. Stop them once the registry is closing. */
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
