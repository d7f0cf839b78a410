#include "server/keys.h"

#include <string.h>

#include "sandbox/core/store.h"
#include "sandbox/core/volumes.h"
#include "sandbox/snapshots/snapshots.h"
#include "util/log.h"
#include "util/tokens.h"

/* The form that E2B's SDKs insist on. */
#define KEY_PREFIX "e2b_"

enum {
	KEY_DIGITS = 40,
	SHOWN_BYTES = 8,
	ID_DIGITS = 12,
	MAX_NAME_BYTES = 255,
	MAX_KEYS = 100000,
};

struct keys {
	struct registry *registry;
	char *first_path;
	GMutex lock;
	GHashTable *tenants; /* by the hash of a key that works */
};

/*
 * Generated keys are long and random, so a fast hash will do; and timing a lookup by hash tells nothing of a
 * key.
 */
static char *hash_of(const char *secret)
{
	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, secret, -1);
}

static void accept_hash(struct keys *keys, const char *hash, uint64_t tenant)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&keys->lock);
	g_hash_table_insert(keys->tenants, g_strdup(hash), g_memdup2(&tenant, sizeof(tenant)));
}

/*
 * Call before the key is accepted, or its first sandbox could start without the index logins that the
 * operator lends to that key.
 */
static void register_with_network(const struct keys *keys, const json_t *row)
{
	network_add_key(registry_engine(keys->registry)->network, (uint64_t)row_number(row, "tenant"),
			row_text(row, "id"), row_text(row, "name"));
}

static char *read_or_make_first(const char *path, struct error *error)
{
	g_autofree char *text = NULL;
	g_autoptr(GError) failure = NULL;
	if (g_file_test(path, G_FILE_TEST_EXISTS)) {
		g_file_get_contents(path, &text, NULL, &failure);
	} else {
		g_autofree char *secret = token_new(KEY_PREFIX, KEY_DIGITS);
		text = g_strconcat(secret, "\n", NULL);
		g_file_set_contents_full(path, text, -1,
					 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600,
					 &failure);
	}
	if (failure) {
		error_set(error, ERROR_INTERNAL, "keep the API key: %s", failure->message);
		return NULL;
	}
	return g_strdup(text_skip_bom(text, &(size_t){ strlen(text) }));
}

static int accept_first_key(struct keys *keys, const char *given, struct error *error)
{
	if (!given)
		keys->first_path =
			g_build_filename(registry_engine(keys->registry)->state_dir, FIRST_KEY_FILE, NULL);
	g_autofree char *secret = given ? g_strdup(given) : read_or_make_first(keys->first_path, error);
	if (!secret)
		return -1;
	g_strstrip(secret);
	const char *end = secret;
	while (g_ascii_isgraph(*end))
		end++;
	if (*end || end == secret)
		return fail(error, ERROR_INVALID, "the API key in %s must be one word of printable ASCII",
			    given ? "SANDLOT_API_KEY" : keys->first_path);
	g_autofree char *hash = hash_of(secret);
	network_lend_logins(registry_engine(keys->registry)->network, TENANT_FIRST);
	accept_hash(keys, hash, TENANT_FIRST);
	return 0;
}

static int accept_stored_keys(struct keys *keys, struct error *error)
{
	g_autoptr(json_t) rows = store_query(registry_store(keys->registry),
					     "SELECT * FROM keys WHERE revoked_us IS NULL", NULL, error);
	size_t index;
	json_t *row;
	json_array_foreach(rows, index, row) {
		register_with_network(keys, row);
		accept_hash(keys, row_text(row, "sha256"), (uint64_t)row_number(row, "tenant"));
	}
	return rows ? 0 : -1;
}

struct keys *keys_open(struct registry *registry, const char *first, struct error *error)
{
	struct keys *keys = g_new0(struct keys, 1);
	keys->registry = registry;
	keys->tenants = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_mutex_init(&keys->lock);
	if (accept_stored_keys(keys, error) < 0 || accept_first_key(keys, first, error) < 0) {
		keys_close(keys);
		return NULL;
	}
	return keys;
}

void keys_close(struct keys *keys)
{
	if (!keys)
		return;
	g_hash_table_unref(keys->tenants);
	g_mutex_clear(&keys->lock);
	g_free(keys->first_path);
	g_free(keys);
}

const char *keys_first_path(const struct keys *keys)
{
	return keys->first_path;
}

unsigned keys_count(struct keys *keys)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&keys->lock);
	return g_hash_table_size(keys->tenants);
}

uint64_t keys_check(struct keys *keys, const char *secret)
{
	g_autofree char *hash = hash_of(secret);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&keys->lock);
	const uint64_t *tenant = g_hash_table_lookup(keys->tenants, hash);
	return tenant ? *tenant : 0;
}

static json_t *describe_key(const json_t *row)
{
	/* clang-format off */
	return json_pack("{ss ss? ss so so}",
		"id", row_text(row, "id"),
		"name", row_text(row, "name"),
		"prefix", row_text(row, "prefix"),
		"created_at", time_to_json(row_number(row, "created_us")),
		"revoked_at", time_to_json(row_number(row, "revoked_us")));
	/* clang-format on */
}

json_t *keys_create(struct keys *keys, const char *name, struct error *error)
{
	if (name && (strlen(name) > MAX_NAME_BYTES || !g_utf8_validate(name, -1, NULL))) {
		error_set(error, ERROR_INVALID, "`name` must be at most %d bytes of UTF-8", MAX_NAME_BYTES);
		return NULL;
	}
	g_autofree char *secret = token_new(KEY_PREFIX, KEY_DIGITS);
	g_autofree char *hash = hash_of(secret);
	g_autofree char *id = token_new("key", ID_DIGITS);
	/* Its tenant's number is the time, so that the servers of a cluster need not agree on the next. */
	g_autoptr(json_t) rows = store_query(
		registry_store(keys->registry),
		"INSERT INTO keys (id, name, prefix, sha256, created_us, tenant)"
		" SELECT ?1, ?2, ?3, ?4, ?5, max(?5, (SELECT coalesce(max(tenant), 0) + 1 FROM keys))"
		" WHERE (SELECT count(*) FROM keys WHERE NOT purged) < ?6 RETURNING *",
		json_pack("[s s? s# s I i]", id, name, secret, SHOWN_BYTES, hash,
			  (json_int_t)g_get_real_time(), MAX_KEYS),
		error);
	if (!rows)
		return NULL;
	const json_t *row = json_array_get(rows, 0);
	if (!row) {
		error_set(error, ERROR_NO_SPACE,
			  "there may be at most %d keys, revoked ones too; purge some first", MAX_KEYS);
		return NULL;
	}
	register_with_network(keys, row);
	accept_hash(keys, hash, (uint64_t)row_number(row, "tenant"));
	log_info("key_created", log_text("id", id), log_number("tenant", row_number(row, "tenant")));
	json_t *key = describe_key(row);
	json_object_set_new(key, "key", json_string(secret));
	return key;
}

json_t *keys_list(struct keys *keys, struct error *error)
{
	json_t *rows = store_query(registry_store(keys->registry),
				   "SELECT * FROM keys WHERE NOT purged ORDER BY tenant", NULL, error);
	for (size_t i = 0; i < json_array_size(rows); i++)
		json_array_set_new(rows, i, describe_key(json_array_get(rows, i)));
	return rows;
}

static int stop_or_delete_sandboxes(struct registry *registry, uint64_t tenant, bool purge,
				    struct error *error)
{
	g_autoptr(GPtrArray) owned =
		registry_list(registry, &(struct sandbox_query){ .tenant = tenant }, NULL);
	for (unsigned i = 0; i < owned->len; i++)
		if ((purge ? sandbox_delete : sandbox_stop)(owned->pdata[i], error) < 0 &&
		    error->kind != ERROR_NOT_FOUND)
			return -1;
	return 0;
}

static int delete_snapshots_and_volumes(struct registry *registry, uint64_t tenant, struct error *error)
{
	g_autoptr(json_t) snapshots = snapshots_list(registry, tenant, error);
	g_autoptr(json_t) volumes = snapshots ? volumes_list(registry, tenant, error) : NULL;
	size_t index;
	json_t *item;
	json_array_foreach(snapshots, index, item)
		if (snapshot_delete(registry, tenant, row_text(item, "id"), error) < 0)
			return -1;
	json_array_foreach(volumes, index, item)
		if (volume_delete(registry, tenant, row_text(item, "id"), error) < 0)
			return -1;
	return volumes ? 0 : -1;
}

int keys_revoke(struct keys *keys, const char *id, bool purge, struct error *error)
{
	struct store *store = registry_store(keys->registry);
	g_autoptr(json_t) rows = store_query(
		store,
		"UPDATE keys SET revoked_us = coalesce(revoked_us, ?) WHERE id = ? AND NOT purged RETURNING *",
		json_pack("[I o]", (json_int_t)g_get_real_time(), text_or_null(id)), error);
	const json_t *row = json_array_get(rows, 0);
	if (!row)
		return rows ? fail(error, ERROR_NOT_FOUND, "no key has that id") : -1;

	g_mutex_lock(&keys->lock);
	g_hash_table_remove(keys->tenants, row_text(row, "sha256"));
	g_mutex_unlock(&keys->lock);
	log_info("key_revoked", log_text("id", id));
	if (stop_or_delete_sandboxes(keys->registry, (uint64_t)row_number(row, "tenant"), purge, error) < 0 ||
	    (purge &&
	     delete_snapshots_and_volumes(keys->registry, (uint64_t)row_number(row, "tenant"), error) < 0) ||
	    (purge &&
	     store_change(store,
			  "UPDATE keys SET purged = 1, name = NULL, prefix = '', sha256 = '' WHERE id = ?",
			  json_pack("[s]", id), error) < 0))
		return -1;
	return store_sync(store, error);
}

json_t *keys_export(struct keys *keys, struct error *error)
{
	return store_query(registry_store(keys->registry), "SELECT * FROM keys", NULL, error);
}

int64_t keys_fingerprint(struct keys *keys)
{
	g_autoptr(json_t) rows = store_query(
		registry_store(keys->registry),
		"SELECT sum((1 + tenant % 2147483647) * (1 + (revoked_us IS NOT NULL) + purged)) AS sum FROM keys",
		NULL, &(struct error){ 0 });
	return row_number(json_array_get(rows, 0), "sum");
}

/*
 * Adds another server's key, if it is new here. The lock is held across the insert, so that a revocation
 * cannot come between storing the key and accepting it.
 */
static int merge_new_key(struct keys *keys, const json_t *row, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&keys->lock);
	uint64_t tenant = (uint64_t)row_number(row, "tenant");
	g_autoptr(json_t) added = store_query(
		registry_store(keys->registry),
		"INSERT OR IGNORE INTO keys (tenant, id, name, prefix, sha256, created_us, revoked_us)"
		" VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING sha256",
		json_pack("[I s? s? s? s? I O?]", (json_int_t)tenant, row_text(row, "id"),
			  row_text(row, "name"), row_text(row, "prefix"), row_text(row, "sha256"),
			  (json_int_t)row_number(row, "created_us"), json_object_get(row, "revoked_us")),
		error);
	if (json_array_size(added))
		register_with_network(keys, row);
	if (json_array_size(added) && !row_number(row, "revoked_us"))
		g_hash_table_insert(keys->tenants, g_strdup(row_text(row, "sha256")),
				    g_memdup2(&tenant, sizeof(tenant)));
	return added ? 0 : -1;
}

/* Revokes or purges the key here too, if this server's row is behind @row. */
static int merge_revocation(struct keys *keys, const json_t *row, struct error *error)
{
	g_autoptr(json_t) behind =
		store_query(registry_store(keys->registry),
			    "SELECT 1 FROM keys WHERE tenant = ? AND (revoked_us IS NULL OR purged < ?)",
			    json_pack("[I I]", (json_int_t)row_number(row, "tenant"),
				      (json_int_t)row_number(row, "purged")),
			    error);
	if (!json_array_size(behind))
		return behind ? 0 : -1;
	/* Not found means that another thread has just purged it. */
	int status = keys_revoke(keys, row_text(row, "id"), row_number(row, "purged"), error);
	return status < 0 && error->kind != ERROR_NOT_FOUND ? -1 : 0;
}

int keys_merge(struct keys *keys, const json_t *rows, struct error *error)
{
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);
		if (merge_new_key(keys, row, error) < 0 ||
		    (row_number(row, "revoked_us") && merge_revocation(keys, row, error) < 0))
			return -1;
	}
	return 0;
}
