#include "sandbox/core/volumes.h"

#include <sys/file.h>

#include "engine/supply/folder_store.h"
#include "sandbox/core/state.h"
#include "util/log.h"
#include "util/tokens.h"

/*
 * A one-shot run's box releases its volumes just after its caller has the result, so a delete waits a little.
 */
enum {
	RELEASE_TRIES = 100,
	RELEASE_INTERVAL_US = 10000
};

static json_t *describe_volume(const json_t *record)
{
	return json_pack("{ss ss so}", "id", row_text(record, "id"), "name", row_text(record, "name"),
			 "created_at", time_to_json(row_number(record, "created_us")));
}

json_t *volume_create(struct registry *registry, uint64_t tenant, const char *name, struct error *error)
{
	cleanup_staging_dir struct staging_dir staging = { 0 };
	if (folder_store_check_name(registry->engine, &volume_store, tenant, name ?: "", false, error) < 0 ||
	    staging_dir_open(&staging, registry->engine, error) < 0)
		return NULL;
	g_autofree char *id = registry_new_id(registry, 'v');
	g_autoptr(json_t) record =
		json_pack("{ss ss sI}", "id", id, "name", name, "tenant", (json_int_t)tenant);
	if (folder_store_add(&staging, &volume_store, record, false, 0, error) < 0)
		return NULL;
	log_info("volume_created", log_text("volume", id), log_number("tenant", (int64_t)tenant));
	return describe_volume(record);
}

json_t *volume_describe(struct registry *registry, uint64_t tenant, const char *volume, struct error *error)
{
	cleanup_stored_folder struct stored_folder held = { 0 };
	return folder_store_take(registry->engine, &volume_store, tenant, volume, &held, error) < 0
		       ? NULL
		       : describe_volume(held.record);
}

json_t *volumes_list(struct registry *registry, uint64_t tenant, struct error *error)
{
	json_t *records = folder_store_list(registry->engine, &volume_store, tenant, error);
	for (size_t i = 0; i < json_array_size(records); i++)
		json_array_set_new(records, i, describe_volume(json_array_get(records, i)));
	return records;
}

static int check_not_in_any_spec(struct registry *registry, uint64_t tenant, const char *id,
				 struct error *error)
{
	g_autoptr(GPtrArray) owned =
		registry_list(registry, &(struct sandbox_query){ .tenant = tenant }, NULL);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	for (unsigned i = 0; i < owned->len; i++) {
		const struct sandbox *sandbox = owned->pdata[i];
		const json_t *mounts = sandbox->record.spec->volumes;
		for (size_t j = 0; j < json_array_size(mounts); j++)
			if (g_str_equal(row_text(json_array_get(mounts, j), "volume"), id))
				return fail(error, ERROR_CONFLICT, "sandbox %s mounts this volume",
					    sandbox->id);
	}
	return 0;
}

/* Every box holds a shared lock on the volumes that it mounts. */
static int lock_out_boxes(const struct stored_folder *held, struct error *error)
{
	for (int tries = 0; tries < RELEASE_TRIES; tries++, g_usleep(RELEASE_INTERVAL_US))
		if (flock(held->fd, LOCK_EX | LOCK_NB) == 0)
			return 0;
	return fail(error, ERROR_CONFLICT, "a run in progress mounts this volume");
}

int volume_delete(struct registry *registry, uint64_t tenant, const char *volume, struct error *error)
{
	cleanup_stored_folder struct stored_folder held = { 0 };
	if (folder_store_take(registry->engine, &volume_store, tenant, volume, &held, error) < 0 ||
	    check_not_in_any_spec(registry, tenant, stored_folder_text(&held, "id"), error) < 0 ||
	    lock_out_boxes(&held, error) < 0 || stored_folder_remove(&held, error) < 0)
		return -1;
	log_info("volume_deleted", log_text("volume", stored_folder_text(&held, "id")));
	return 0;
}
