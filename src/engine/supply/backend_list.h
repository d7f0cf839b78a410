/* Opening and closing the back ends that the operator listed, in order of preference. */
#pragma once

#include "backend/kinds.h"
#include "engine/supply/breaker.h"

struct engine;
struct engine_config;

/* One listed back end, with its pool and its breaker. */
struct backend_entry {
	const struct backend_kind *kind;
	struct backend *backend; /* or NULL if it could not be opened, */
	struct error failure;    /* for this reason */
	struct pool *pool;
	struct breaker *breaker;
};

/* Fails only if no back end can be opened. */
int backend_list_open(struct engine *engine, const struct engine_config *config, struct error *error);

/* Gives each back end its pool and breaker. Threads may start from here on. */
void backend_list_start(struct engine *engine, const struct engine_config *config);

/* Makes each remote's creates fail at once, those under way included. */
void backend_list_cancel_creates(struct engine *engine);

/* Frees the pools and breakers, with their threads and the boxes that were never used. */
void backend_list_stop(struct engine *engine);
void backend_list_close(struct engine *engine, bool wait);
