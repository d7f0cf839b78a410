/*
 * Stores the ids of a sandbox's contexts and shells, so that they still resolve in its next instance, as
 * after a restart. Any thread may call.
 */
#pragma once

#include "sandbox/core/use.h"

/* The id of each language's default context. */
#define DEFAULT_CONTEXT "default"

/* The array last stored, or an empty one; NULL on failure. */
json_t *saved_contexts_load(struct sandbox *sandbox, struct error *error);

/* Takes over @saved. Fails if @use's instance has ended, since the next may have loaded the array already. */
int saved_contexts_store(const struct sandbox_use *use, json_t *saved, struct error *error);

/*
 * For a sandbox that has no box, and whose files have just become a copy of another's. Adds from @source, the
 * other's saved contexts, the contexts and shells that had state, so that the first result of each says
 * `lost`.
 */
int saved_contexts_inherit(struct sandbox *sandbox, const json_t *source, struct error *error);

/* The array that was stored with @snapshot, which is of the same tenant as @sandbox; NULL on failure. */
json_t *saved_contexts_of_snapshot(const struct sandbox *sandbox, const char *snapshot, struct error *error);
