/*
 * Private to this folder.
 *
 * The registry's @lock is the one mutex for every sandbox's state, and is held only for moments. Changes to
 * one sandbox go one at a time, each in the sandbox's turn: a flag under that lock, which others wait for. A
 * sandbox's record and life change under both, so either is enough to read them.
 *
 * A delete, an expiry that deletes, and a shutdown seize the turn: they go first, and do not wait for what is
 * slow. So each slow step of a turn is one of these kinds:
 *
 * - A copy of files watches a `struct cancellation`.
 * - A wait for the guest is declared by turn_set_awaiting_guest, and is cut short by ending the box.
 * - A box is built with the turn lent. If the sandbox has gone by then, its builder discards the box.
 *
 * Whatever else asks the guest something, or runs in the box, holds a reference to the life and no turn.
 *
 * A running or paused sandbox holds one of the registry's seats even while it has no box, as after a restart.
 */
#pragma once

#include "backend/process.h"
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
	struct warden *warden;

	GMutex lock;
	GCond capacity_freed;
	GCond changed; /* a claim was given up, or the last life was freed */
	GHashTable *by_id;
	GTree *by_age;     /* holds the references */
	GPtrArray *claims; /* the orders being carried out */
	int64_t last_created_us;
	uint64_t seats_taken;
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
struct survey {
	bool has_work;   /* a process that does more than wait for calls */
	uint32_t cpu_us; /* used so far by all its processes; it wraps */
};

/* The latest reading of a life's box, and the share of its processors that it used up to a mark. */
struct meter {
	struct box_usage reading;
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

	GMutex lock;       /* guards all below */
	GArray *residents; /* in the order they were made */
	struct meter meter;
	enum {
		PACKAGES_READY,
		PACKAGES_TO_RESTORE,
		PACKAGES_RESTORING
	} packages;
	GCond packages_restored;
};

/* Under the registry's lock. */
struct turn {
	bool taken;
	bool lent; /* its holder is building a box, and only a seizer may take it meanwhile */
	bool awaits_guest;
	unsigned seizers;      /* waiting */
	GSList *cancellations; /* of struct cancellation */
	GCond changed;
};

struct sandbox {
	struct registry *registry;
	char id[SANDBOX_NAME_SIZE];
	uint64_t tenant;
	char *name;
	char *idempotency_key;
	char *order_digest;
	int64_t created_us; /* no two have the same */

	GMutex saved_contexts_lock; /* held while its roster is read or written */
	struct turn turn;
	struct record record;
	struct instance *instance; /* or NULL */
	bool has_lived;
	struct attempt_log attempts; /* to its present life */

	/* Under the turn, and for as long as the life lasts: */
	struct freeze_state freeze;

	/* The warden's own, for whichever of its threads has the sandbox in hand: */
	bool in_hand;
	int64_t retry_us;   /* it failed, and leaves this one alone until then */
	int64_t sampled_us; /* when, half-way to an idle stop, it took @sampled_cpu_us */
	uint32_t sampled_cpu_us;

	/* Under the registry's lock: */
	unsigned visits;
	int64_t active_us;
	int64_t stored_active_us;
	enum loss loss; /* not yet told to a caller */
};

/* turn.c. Each returns @sandbox, for a variable with cleanup_turn; turn_try returns NULL instead of waiting.
 */
struct sandbox *turn_take(struct sandbox *sandbox);
struct sandbox *turn_try(struct sandbox *sandbox);
struct sandbox *turn_seize(struct sandbox *sandbox, enum loss reason);
void turn_release(struct sandbox **held);
#define cleanup_turn __attribute__((cleanup(turn_release), unused))

bool turn_is_free(const struct sandbox *sandbox); /* with the registry's lock held */

/* For the turn's holder. The last three fail if a delete or a shutdown has come; the turn is then still held.
 */
void turn_set_awaiting_guest(struct sandbox *sandbox, bool awaits_guest);
int turn_check(const struct sandbox *sandbox, struct error *error);
int turn_lend(struct sandbox *sandbox, struct error *error);
int turn_take_back(struct sandbox *sandbox, struct error *error);

/* Starts zeroed, and must stay where it is. It needs no turn. */
struct cancellation {
	struct sandbox *sandbox;
	int fd; /* becomes readable when the sandbox's turn is seized */
};

int cancellation_begin(struct cancellation *cancellation, struct sandbox *sandbox, struct error *error);
/* Replaces an ERROR_CANCELLED by its reason. Returns -1. */
int cancellation_explain(const struct cancellation *cancellation, struct error *error);
void cancellation_end(struct cancellation *cancellation);
#define cleanup_cancellation __attribute__((cleanup(cancellation_end)))

/* seats.c. A limit that is no higher than in @held, which may be NULL, passes whatever the ceiling. */
int ceilings_check(const struct registry *registry, const struct limits *asked, const struct limits *held,
		   struct error *error);
int capacity_take(struct registry *registry, struct error *error);
void capacity_release(struct registry *registry);

/* sandbox.c */
struct sandbox *sandbox_new(struct registry *registry, const struct sandbox_spec *spec);
void spec_release(const struct sandbox_spec *shared);
int fail_no_sandbox(const char *id, struct error *error);
char *sandbox_folder(const struct sandbox *sandbox); /* the path of its files */
void sandbox_touch(struct sandbox *sandbox);         /* it has been used */
int spec_read_changes(const struct sandbox *sandbox, struct sandbox_spec *spec, json_t *changes,
		      struct error *error);

/* These are called during the sandbox's turn. Those that end a life hand it over, to unref after the turn. */
int sandbox_commit_state(struct sandbox *sandbox, enum sandbox_state state, struct error *error);
int sandbox_stop_in_turn(struct sandbox *sandbox, struct instance **ended, struct error *error);
int sandbox_delete_in_turn(struct sandbox *sandbox, struct instance **ended, struct error *error);

/* pause.c, for the sandbox's turn. Freezing succeeds if there is no live box. */
int sandbox_pause_in_turn(struct sandbox *sandbox, struct error *error);
int sandbox_resume_in_turn(struct sandbox *sandbox, struct error *error);
int instance_freeze(struct sandbox *sandbox, struct error *error);

/* usage.c: takes a reading of the box, unless it is frozen. */
void usage_refresh(struct instance *instance, uint64_t cpu_millis);

/* copy_files.c: opens @staging, and puts in its folder @inner the sandbox's files as they are at one instant.
 */
int sandbox_capture(struct sandbox *sandbox, struct staging_dir *staging, const char *inner,
		    struct error *error);

/* registry.c: an id that begins with the server's number, which @letter ends. */
char *registry_new_id(const struct registry *registry, char letter);

/* records.c */
int record_write(struct sandbox *sandbox, const struct record *record, struct error *error);
int record_erase(struct registry *registry, const char *id, struct error *error);
int records_load(struct registry *registry, struct error *error);

/* registry.c, with the registry's lock held */
void registry_insert(struct registry *registry, struct sandbox *sandbox);
void registry_remove(struct registry *registry, struct sandbox *sandbox);

/* visit.c. Beginning and ending a life are for the sandbox's turn, which beginning lends. */
int instance_begin_new(struct sandbox *sandbox, const struct staging_dir *files /* or NULL */,
		       struct error *error);
int instance_begin_again(struct sandbox *sandbox, struct error *error);
int instance_set_network(struct sandbox *sandbox, const struct sandbox_spec *spec, struct error *error);
/* Fetches what a remote's background processes have written since the last call. */
void instance_save_remote_files(struct sandbox *sandbox);
struct instance *instance_end(struct sandbox *sandbox, enum loss loss);
/* With the registry's lock held: whether its box is about to be ended by a service, and no call is using it.
 */
bool instance_should_move(const struct sandbox *sandbox);
struct sandbox_use instance_use(struct sandbox *sandbox); /* to the life that it has, as it is */
struct instance *
instance_ref_present(struct sandbox *sandbox); /* or NULL. It needs no turn, and is not use */
struct survey instance_survey(struct instance *instance);
void instance_unref(struct instance *instance); /* accepts NULL */

static inline void instance_unref_indirect(struct instance **instance)
{
	instance_unref(*instance);
}
#define cleanup_instance __attribute__((cleanup(instance_unref_indirect)))

/* warden.c: the threads that enforce lifetimes and idle timeouts. Stop them once the registry is closing. */
struct warden *expiry_start(struct registry *registry, struct error *error);
void expiry_stop(struct warden *warden); /* accepts NULL */

static inline bool record_has_expired(const struct record *record)
{
	return record->expires_us && record->expires_us <= g_get_real_time();
}
