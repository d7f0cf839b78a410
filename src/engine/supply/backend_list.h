/*
 * The back ends that the operator listed, in order of preference. A lane is one of them, with its pool and
 * breaker.
 */
#pragma once

#include "backend/kinds.h"
#include "engine/supply/breaker.h"

struct engine;
struct engine_config;

struct backend_entry {
	const struct backend_kind *kind;
	struct backend *backend; /* or NULL if it could not be opened, */
	struct error failure;    /* for this reason */
	struct pool *pool;
	struct breaker *breaker;
};

/* Fails only if none of them can be opened. */
int backend_list_open(struct engine *engine, const struct engine_config *config, struct error *error);

/* Starts their threads. */
void backend_list_start(struct engine *engine, const struct engine_config *config);

/* Makes each remote's creates fail at once, those under way included. */
void backend_list_withdraw(struct engine *engine);

/* Ends their threads, and the boxes that were never used. */
void backend_list_stop(struct engine *engine);
void backend_list_close(struct engine *engine, bool wait);
