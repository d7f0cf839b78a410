/*
 * The long-lived sandboxes of one state directory. A change returns only once it would survive a SIGKILL.
 * Any thread may call. A sandbox that is returned comes with a reference, for sandbox_unref.
 */
#pragma once

#include "engine/supply/engine.h"
#include "sandbox/core/history.h"
#include "sandbox/core/sandbox.h"

enum {
	TENANT_FIRST = 1, /* the first API key's, and the one to use where there are no keys */
	REGISTRY_DEFAULT_MAX_SANDBOXES = 4096,
};

/* For registry_find, where something other than a key has authorised the caller. */
#define TENANT_ANY UINT64_MAX

struct registry_config {
	const struct sandbox_spec *defaults; /* copied */
	struct limits ceilings;              /* the most that a sandbox may be given; 0 for no ceiling */
	unsigned max_sandboxes;              /* running at once, one-shot runs included; 0 for the default */
	unsigned server_number;              /* begins every id */
	unsigned history_runs;               /* how many to remember */

	/*
	 * Optional, and beginning with a letter: the registry does not lock the state directory and keeps no
	 * records, and its one sandbox has this id. So any number of processes, and a server, can use the
	 * state directory at once. Processes that give the same id each run a box of their own on the same
	 * files, and must see to it that none rolls the files back while another is using them.
	 */
	const char *shared_id;
};

struct registry;

/*
 * Starts the expiry threads. ERROR_CONFLICT means that another process has this state directory's sandboxes.
 */
struct registry *registry_open(struct engine *engine, const struct registry_config *config,
			       struct error *error);

/* Ends every box, keeping records and files, and rebuilds none from now on. Uses under way fail. */
void registry_end_boxes(struct registry *registry);

/*
 * Calls registry_end_boxes, waits for uses to end, and frees @registry. Call before engine_close. Accepts
 * NULL.
 */
void registry_close(struct registry *registry);

/* A copy of the defaults, for a caller's fields to be read on top of. The caller clears it. */
struct sandbox_spec registry_default_spec(const struct registry *registry);

struct sandbox_params {
	uint64_t tenant;
	const struct sandbox_spec *spec;
	const char *name; /* unique among the tenant's sandboxes; or NULL */
	bool reuse_named; /* if the name is taken, return that sandbox, started, instead of ERROR_CONFLICT */
	/* While the sandbox exists, the same params again return it; others with this key are a conflict. */
	const char *idempotency_key;
	struct sandbox *source; /* whose files it starts with a copy of; or NULL */
};

/* ERROR_BUSY if the server stays full for a short wait. @created, if not NULL, tells whether it is new. */
struct sandbox *registry_create(struct registry *registry, const struct sandbox_params *params, bool *created,
				struct error *error);

/* Another tenant's sandbox is ERROR_NOT_FOUND, like one that never was. */
struct sandbox *registry_find(struct registry *registry, uint64_t tenant, const char *id,
			      struct error *error);
struct sandbox *registry_find_named(struct registry *registry, uint64_t tenant, const char *name,
				    struct error *error);

/* A member that is zero matches every sandbox, except @tenant. */
struct sandbox_query {
	uint64_t tenant;
	const char *name;
	json_t *labels; /* an object; each must match */
	enum sandbox_state state;
	int64_t after; /* the cursor of the page before */
	unsigned limit;
	const char *idempotency_key;
};

/* Oldest first. The array holds the references. *@next, if not NULL, gets a cursor, or 0 on the last page. */
GPtrArray *registry_list(struct registry *registry, const struct sandbox_query *query, int64_t *next);

struct engine *registry_engine(const struct registry *registry);
struct store *registry_store(const struct registry *registry);
struct history *registry_history(const struct registry *registry);

/* Whether a sandbox could start now without waiting. */
bool registry_has_capacity(struct registry *registry);

unsigned registry_server_number(const struct registry *registry);

struct registry_counts {
	uint64_t running, paused, stopped, one_shot, capacity;
	uint64_t created, rebuilt, refused; /* since the registry opened */
	uint64_t runs[OUTCOME_COUNT];
};

struct registry_counts registry_count(struct registry *registry);
