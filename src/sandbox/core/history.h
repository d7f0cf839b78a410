/* The latest runs of a registry, in memory only, for people to look back on. Any thread may call. */
#pragma once

#include "engine/run/run.h"

enum {
	HISTORY_DEFAULT_RUNS = 200
};

struct history;

/* With @max_runs 0 it keeps nothing. Each id begins with @server_number, as a sandbox's does. */
struct history *history_new(unsigned max_runs, unsigned server_number);
void history_free(struct history *history);

/* @sandbox_id is NULL for a one-shot run. */
void history_add(struct history *history, uint64_t tenant, const char *sandbox_id,
		 const struct run_request *request, const struct run_result *result);

/* Summaries of the tenant's runs, newest first; with @sandbox_id, of that sandbox's alone. */
json_t *history_list(struct history *history, uint64_t tenant, const char *sandbox_id, unsigned limit);

/* A summary with `code` and `result`. Another tenant's run is ERROR_NOT_FOUND. */
json_t *history_find(struct history *history, uint64_t tenant, const char *id, struct error *error);
