/*
 * One long-lived sandbox. Any thread may call. Once it is deleted, whatever can fail gives ERROR_NOT_FOUND.
 */
#pragma once

#include "engine/run/run.h"
#include "sandbox/core/use.h"

enum sandbox_state {
	SANDBOX_RUNNING = 1,
	SANDBOX_STOPPED,
	SANDBOX_PAUSED,
	SANDBOX_DELETED,
};

extern const char *const sandbox_state_names[SANDBOX_DELETED + 1];

struct sandbox *sandbox_ref(struct sandbox *sandbox);
void sandbox_unref(struct sandbox *sandbox); /* accepts NULL */

static inline void sandbox_unref_indirect(struct sandbox **sandbox)
{
	sandbox_unref(*sandbox);
}
#define cleanup_sandbox __attribute__((cleanup(sandbox_unref_indirect)))

/* These never change, and last as long as the reference. */
const char *sandbox_id(const struct sandbox *sandbox);
const char *sandbox_name(const struct sandbox *sandbox); /* or NULL */
uint64_t sandbox_tenant(const struct sandbox *sandbox);

/* Times are on the wall clock, in microseconds since 1970. */
struct sandbox_status {
	enum sandbox_state state;
	struct sandbox_spec spec;
	int64_t created_us;
	int64_t active_us;
	int64_t expires_us; /* 0 for never */
};

/* The caller clears its @spec. */
struct sandbox_status sandbox_status(struct sandbox *sandbox);

/* {id, name, state, created_at, active_at, expires_at}, and the fields of its spec. */
json_t *sandbox_to_json(struct sandbox *sandbox);

/*
 * @changes has fields of sandbox_spec_fields. `labels` replaces, `env` merges (a null removes a variable),
 * and `lifetime` counts from now. What is built into a box, such as a limit, can change only while it is
 * stopped.
 */
int sandbox_update(struct sandbox *sandbox, json_t *changes, struct error *error);

/* Each succeeds if the sandbox is already in that state. Stopping kills every process and keeps the files. */
int sandbox_stop(struct sandbox *sandbox, struct error *error);
int sandbox_start(struct sandbox *sandbox, struct error *error);

/*
 * Pausing freezes every process, with its memory, and the clocks of their timeouts. A paused sandbox keeps
 * its share of the capacity, is never idle, and refuses uses with ERROR_CONFLICT; its lifetime runs on. Each
 * succeeds if the sandbox is already in that state, and is ERROR_CONFLICT for a stopped one. sandbox_start
 * resumes too.
 */
int sandbox_pause(struct sandbox *sandbox, struct error *error);
int sandbox_resume(struct sandbox *sandbox, struct error *error);

int sandbox_delete(struct sandbox *sandbox, struct error *error);
