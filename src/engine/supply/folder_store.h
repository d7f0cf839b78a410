/*
 * A folder store is a folder of the state directory that holds snapshots or volumes: a subfolder for each,
 * named by its id, with its record and its files. Each comes and goes by one rename, with no database, so any
 * number of processes can share a store. Any thread may call.
 */
#pragma once

#include "engine/supply/staging_dir.h"

/* Lists every tenant's folders. (Tenant 0, the command line, shares those of the first API key.) */
#define STORE_ANY_TENANT UINT64_MAX

struct folder_store {
	const char *folder;
	const char *noun;
};

extern const struct folder_store snapshot_store, volume_store;

/* An open snapshot or volume. Its files stay whole until it is released, even if it is removed meanwhile. */
struct stored_folder {
	struct engine *engine; /* NULL in a zeroed one */
	char *path;
	int fd;
	json_t *record; /* `id`, `name`, `tenant`, `created_us`, `used_us`, and what it was added with */
};

/* Opens a stored folder. One that is another tenant's, or past its `idle_timeout`, is ERROR_NOT_FOUND. */
int folder_store_take(struct engine *engine, const struct folder_store *store, uint64_t tenant,
		      const char *id_or_name, struct stored_folder *stored, struct error *error);
void stored_folder_release(struct stored_folder *stored);
#define cleanup_stored_folder __attribute__((cleanup(stored_folder_release)))

void stored_folder_mark_used(const struct stored_folder *stored);
int stored_folder_remove(const struct stored_folder *stored, struct error *error);

/*
 * An array of records, oldest first, without `contexts`, which can be large. Those that are past their
 * `idle_timeout` are removed instead.
 */
json_t *folder_store_list(struct engine *engine, const struct folder_store *store, uint64_t tenant,
			  struct error *error);

/* Fails as folder_store_add would for this name, which may be NULL. */
int folder_store_check_name(struct engine *engine, const struct folder_store *store, uint64_t tenant,
			    const char *name, bool replace, struct error *error);

/*
 * Moves @staging into @store, durably, and adds the times to @record, which has `id`, `name` and `tenant`.
 * ERROR_NO_SPACE if the tenant's `size_bytes` would then add up to more than @quota_bytes, unless that is 0;
 * or if the tenant would have too many folders.
 */
int folder_store_add(struct staging_dir *staging, const struct folder_store *store, json_t *record,
		     bool replace, uint64_t quota_bytes, struct error *error);

static inline const char *stored_folder_text(const struct stored_folder *stored, const char *member)
{
	return json_string_value(json_object_get(stored->record, member));
}
