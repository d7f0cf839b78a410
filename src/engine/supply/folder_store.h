/*
 * A shelf is a folder of the state directory that holds snapshots or volumes: a folder for each, named by its
 * id, with its record and its files. They come and go by one rename, and need no store, so any number of
 * processes can share a shelf. Any thread may call.
 */
#pragma once

#include "engine/supply/staging_dir.h"

/* For listing. Tenant 0, the command line, has the first key's. */
#define SHELF_ANY_TENANT UINT64_MAX

struct shelf {
	const char *folder;
	const char *noun;
};

extern const struct shelf snapshot_shelf, volume_shelf;

/* One that is held. Its files stay whole until it is released, even if it is removed meanwhile. */
struct shelved {
	struct engine *engine; /* NULL in a zeroed one */
	char *path;
	int fd;
	json_t *record; /* `id`, `name`, `tenant`, `created_us`, `used_us`, and what it was added with */
};

/* By its id or its name. One that is another tenant's, or past its `idle_timeout`, is ERROR_NOT_FOUND. */
int shelf_take(struct engine *engine, const struct shelf *shelf, uint64_t tenant, const char *id_or_name,
	       struct shelved *held, struct error *error);
void shelved_release(struct shelved *held);
#define cleanup_shelved __attribute__((cleanup(shelved_release)))

void shelved_mark_used(const struct shelved *held);
int shelved_remove(const struct shelved *held, struct error *error);

/*
 * An array of records, oldest first, without `contexts`, which can be large. Those that are past their
 * `idle_timeout` are removed instead.
 */
json_t *shelf_list(struct engine *engine, const struct shelf *shelf, uint64_t tenant, struct error *error);

/* Fails as shelf_add would for this name, which may be NULL. */
int shelf_check_name(struct engine *engine, const struct shelf *shelf, uint64_t tenant, const char *name,
		     bool replace, struct error *error);

/*
 * Puts the draft on the shelf, durably, and adds the times to @record, which has `id`, `name` and `tenant`.
 * ERROR_NO_SPACE if the tenant's `size_bytes` would then add up to more than @quota_bytes, unless that is 0;
 * or if the tenant would have too many.
 */
int shelf_add(struct draft *draft, const struct shelf *shelf, json_t *record, bool replace,
	      uint64_t quota_bytes, struct error *error);

static inline const char *shelved_text(const struct shelved *held, const char *member)
{
	return json_string_value(json_object_get(held->record, member));
}
