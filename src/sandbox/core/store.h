/* The SQLite file in the state directory. docs/server.md describes its format. Any thread may call. */
#pragma once

#include "base/error.h"
#include "util/text.h"

struct store;

/*
 * Holds the state directory's lock until it is closed; ERROR_CONFLICT if another process does. With NULL for
 * @state_dir, the store is only in memory.
 */
struct store *store_open(const char *state_dir, struct error *error);
void store_close(struct store *store); /* accepts NULL */

/*
 * Runs @sql, a literal, as a transaction of its own. It takes over @values, an array of strings, integers and
 * nulls for the statement's parameters, which may be NULL. Returns the rows as an array of objects, or NULL.
 */
json_t *store_query(struct store *store, const char *sql, json_t *values, struct error *error);

/* Like store_query, where the rows are of no interest. */
int store_change(struct store *store, const char *sql, json_t *values, struct error *error);

/* Every change survives a kill of the process. This makes those so far survive a power cut too. */
int store_sync(struct store *store, struct error *error);

static inline const char *row_text(const json_t *row, const char *column)
{
	return json_string_value(json_object_get(row, column));
}

static inline int64_t row_number(const json_t *row, const char *column)
{
	return json_integer_value(json_object_get(row, column));
}
