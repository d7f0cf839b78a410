/*
 * API keys, each a tenant of its own. The first comes from the operator or from a file in the state
 * directory; of the others only a hash is kept. Any thread may call.
 */
#pragma once

#include "sandbox/core/registry.h"

/* In the state directory. */
#define FIRST_KEY_FILE "api-key"

struct keys;

/* With @first NULL, the first key is read from its file, which is made if it is missing. */
struct keys *keys_open(struct registry *registry, const char *first, struct error *error);
void keys_close(struct keys *keys); /* accepts NULL */

/* Where the first key is kept; NULL if it was given. */
const char *keys_first_path(const struct keys *keys);

/* The tenant whose key this is, or 0. */
uint64_t keys_check(struct keys *keys, const char *secret);

/* How many keys work, the first included. */
unsigned keys_count(struct keys *keys);

/* Returns {id, name, prefix, created_at, revoked_at, key}. The key cannot be had again. @name may be NULL. */
json_t *keys_create(struct keys *keys, const char *name, struct error *error);

/* An array of objects like that of keys_create, without `key`, oldest first. The first key is not in it. */
json_t *keys_list(struct keys *keys, struct error *error);

/*
 * The key stops working at once, and its sandboxes are stopped. With @purge they are deleted, with its
 * snapshots and volumes, and so is the key.
 */
int keys_revoke(struct keys *keys, const char *id, bool purge, struct error *error);

/*
 * For copying keys between servers. A key only moves on, from working to revoked to purged, so merging in any
 * order ends the same; and servers that have the same keys have the same fingerprint.
 */
json_t *keys_export(struct keys *keys, struct error *error);
int keys_merge(struct keys *keys, const json_t *rows, struct error *error);
int64_t keys_fingerprint(struct keys *keys);
