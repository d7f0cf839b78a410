#include "engine/supply/folder_store.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/state_dir.h"

/* This file's time of modification is when the folder was last used. */
#define RECORD_FILE "record.json"

enum {
	RECORD_FORMAT = 1,
	MAX_NAME_BYTES = 255,
	MAX_PER_TENANT = 10000,
};

const struct folder_store snapshot_store = { SNAPSHOTS_FOLDER, "snapshot" };
const struct folder_store volume_store = { VOLUMES_FOLDER, "volume" };

static char *path_of(const struct engine *engine, const struct folder_store *store, const char *id)
{
	return g_build_filename(engine->images_home, store->folder, id, NULL);
}

static int64_t number_in(const json_t *record, const char *member)
{
	return json_integer_value(json_object_get(record, member));
}

static const char *text_in(const json_t *record, const char *member)
{
	return json_string_value(json_object_get(record, member));
}

/* NULL if @tenant has no folder with this @id. */
static json_t *read_record(const struct engine *engine, const struct folder_store *store, uint64_t tenant,
			   const char *id)
{
	if (!id[0] || id[strspn(id, G_CSET_a_2_z G_CSET_DIGITS)])
		return NULL;
	g_autofree char *path = g_build_filename(engine->images_home, store->folder, id, RECORD_FILE, NULL);
	struct stat status;
	g_autoptr(json_t) record = stat(path, &status) < 0 ? NULL : json_load_file(path, 0, NULL);
	if (number_in(record, "format") != RECORD_FORMAT || g_strcmp0(text_in(record, "id"), id) != 0 ||
	    (tenant != STORE_ANY_TENANT && (uint64_t)number_in(record, "tenant") != MAX(tenant, 1)))
		return NULL;
	int64_t used_us = status.st_mtim.tv_sec * G_USEC_PER_SEC + status.st_mtim.tv_nsec / 1000;
	json_object_set_new(record, "used_us", json_integer(MAX(used_us, number_in(record, "created_us"))));
	return g_steal_pointer(&record);
}

static bool has_expired(const json_t *record)
{
	double timeout_s = json_number_value(json_object_get(record, "idle_timeout"));
	return timeout_s > 0 && (double)(g_get_real_time() - number_in(record, "used_us")) > timeout_s * 1e6;
}

static int discard_folder(struct engine *engine, const char *path, struct error *error)
{
	g_autofree char *id = g_path_get_basename(path);
	g_autofree char *scratch = g_build_filename(engine->images_home, SCRATCH_FOLDER, id, NULL);
	if (rename(path, scratch) < 0)
		return fail_errno(error, "delete %s", id);
	engine->backend->ops->sweep(engine->backend);
	return 0;
}

static int by_age(const void *a, const void *b)
{
	int64_t one = number_in(*(json_t *const *)a, "created_us");
	int64_t other = number_in(*(json_t *const *)b, "created_us");
	return (one > other) - (one < other);
}

json_t *folder_store_list(struct engine *engine, const struct folder_store *store, uint64_t tenant,
			  struct error *error)
{
	g_autofree char *folder = path_of(engine, store, NULL);
	cleanup_dir DIR *dir = opendir(folder);
	if (!dir && errno != ENOENT) {
		error_set_errno(error, "read %s", folder);
		return NULL;
	}
	g_autoptr(GPtrArray) found = g_ptr_array_new();
	for (struct dirent *entry = dir ? readdir(dir) : NULL; entry; entry = readdir(dir)) {
		g_autoptr(json_t) record = read_record(engine, store, tenant, entry->d_name);
		json_object_del(record, "contexts");
		g_autofree char *path = path_of(engine, store, entry->d_name);
		if (has_expired(record))
			discard_folder(engine, path, &(struct error){ 0 });
		else if (record)
			g_ptr_array_add(found, g_steal_pointer(&record));
	}
	g_ptr_array_sort(found, by_age);
	json_t *records = json_array();
	for (unsigned i = 0; i < found->len; i++)
		json_array_append_new(records, found->pdata[i]);
	return records;
}

/* Finds the newest, since a crash in the middle of a replacement leaves two folders with one name. */
static int find_named(struct engine *engine, const struct folder_store *store, uint64_t tenant,
		      const char *name, json_t **found, struct error *error)
{
	g_autoptr(json_t) records = folder_store_list(engine, store, tenant, error);
	for (size_t i = json_array_size(records); !*found && i-- > 0;)
		if (g_strcmp0(text_in(json_array_get(records, i), "name"), name) == 0)
			*found =
				read_record(engine, store, tenant, text_in(json_array_get(records, i), "id"));
	return records ? 0 : -1;
}

int folder_store_take(struct engine *engine, const struct folder_store *store, uint64_t tenant,
		      const char *id_or_name, struct stored_folder *stored, struct error *error)
{
	*stored = (struct stored_folder){ engine, .fd = -1,
					  .record = read_record(engine, store, tenant, id_or_name) };
	if (!stored->record && find_named(engine, store, tenant, id_or_name, &stored->record, error) < 0)
		return -1;
	if (stored->record && !has_expired(stored->record)) {
		stored->path = path_of(engine, store, stored_folder_text(stored, "id"));
		stored->fd = open(stored->path, O_DIRECTORY | O_CLOEXEC);
		if (stored->fd >= 0 && flock(stored->fd, LOCK_SH) == 0 && access(stored->path, F_OK) == 0)
			return 0;
		if (errno != ENOENT)
			return fail_errno(error, "open %s", stored->path);
	}
	return fail(error, ERROR_NOT_FOUND, "no %s has the id or name \"%.128s\"", store->noun, id_or_name);
}

void stored_folder_release(struct stored_folder *stored)
{
	if (!stored->engine)
		return;
	close_fd(&stored->fd);
	/* If the folder was removed while we had it locked, the sweep skipped it. */
	if (stored->path && access(stored->path, F_OK) < 0)
		stored->engine->backend->ops->sweep(stored->engine->backend);
	g_free(stored->path);
	json_decref(stored->record);
	*stored = (struct stored_folder){ 0 };
}

void stored_folder_mark_used(const struct stored_folder *stored)
{
	utimensat(stored->fd, RECORD_FILE, NULL, 0);
}

int stored_folder_remove(const struct stored_folder *stored, struct error *error)
{
	return discard_folder(stored->engine, stored->path, error);
}

static int find_name_conflict(struct engine *engine, const struct folder_store *store, uint64_t tenant,
			      const char *name, bool replace, json_t **existing, struct error *error)
{
	if (!name)
		return 0;
	if (!name[0] || strlen(name) > MAX_NAME_BYTES || !g_utf8_validate(name, -1, NULL))
		return fail(error, ERROR_INVALID, "`name` must be 1 to %d bytes of UTF-8", MAX_NAME_BYTES);
	if (find_named(engine, store, tenant, name, existing, error) < 0)
		return -1;
	if (*existing && !replace)
		return fail(error, ERROR_CONFLICT, "%s %s is already named \"%s\"", store->noun,
			    text_in(*existing, "id"), name);
	return 0;
}

int folder_store_check_name(struct engine *engine, const struct folder_store *store, uint64_t tenant,
			    const char *name, bool replace, struct error *error)
{
	g_autoptr(json_t) existing = NULL;
	return find_name_conflict(engine, store, tenant, name, replace, &existing, error);
}

static int write_record(const struct staging_dir *staging, json_t *record)
{
	json_int_t now_us = g_get_real_time();
	json_object_update_new(record, json_pack("{si sI}", "format", RECORD_FORMAT, "created_us", now_us));
	cleanup_fd int fd = openat(staging->fd, RECORD_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 || json_dumpfd(record, fd, JSON_COMPACT) < 0)
		return -1;
	json_object_set_new(record, "used_us", json_integer(now_us));
	/* One flush of the filesystem costs far less than one for each of many files. */
	return staging->bytes ? syncfs(fd) : fsync(fd);
}

static size_t count_entries(const char *folder)
{
	size_t count = 0;
	cleanup_dir DIR *dir = opendir(folder);
	while (dir && readdir(dir))
		count++;
	return count;
}

static int check_count(struct engine *engine, const struct folder_store *store, uint64_t tenant,
		       struct error *error)
{
	/* Counting every tenant's folders is far quicker than reading their records. */
	g_autofree char *folder = path_of(engine, store, NULL);
	if (count_entries(folder) < MAX_PER_TENANT)
		return 0;
	g_autoptr(json_t) others = folder_store_list(engine, store, tenant, error);
	if (json_array_size(others) >= MAX_PER_TENANT)
		return fail(error, ERROR_NO_SPACE, "a key may have at most %d %ss; delete some first",
			    MAX_PER_TENANT, store->noun);
	return others ? 0 : -1;
}

static int check_quota(struct engine *engine, const struct folder_store *store, const json_t *record,
		       const json_t *replaced, uint64_t quota_bytes, struct error *error)
{
	g_autoptr(json_t) others =
		folder_store_list(engine, store, (uint64_t)number_in(record, "tenant"), error);
	if (!others)
		return -1;
	int64_t bytes = number_in(record, "size_bytes") - number_in(replaced, "size_bytes");
	for (size_t i = 0; i < json_array_size(others); i++)
		bytes += number_in(json_array_get(others, i), "size_bytes");
	if (bytes > (int64_t)quota_bytes)
		return fail(error, ERROR_NO_SPACE,
			    "this key's %ss would hold more than %" G_GUINT64_FORMAT
			    " MiB (--%s-quota); delete some first",
			    store->noun, quota_bytes >> 20, store->noun);
	return 0;
}

int folder_store_add(struct staging_dir *staging, const struct folder_store *store, json_t *record,
		     bool replace, uint64_t quota_bytes, struct error *error)
{
	struct engine *engine = staging->engine;
	g_autofree char *folder = path_of(engine, store, NULL);
	if (write_record(staging, record) < 0 || (mkdir(folder, 0700) < 0 && errno != EEXIST))
		return fail_errno(error, "store the %s", store->noun);

	/* Additions are serialised, so that two cannot take the same name or the same share of a quota. */
	cleanup_fd int store_fd = open(folder, O_DIRECTORY | O_CLOEXEC);
	if (store_fd < 0 || flock(store_fd, LOCK_EX) < 0)
		return fail_errno(error, "lock %s", folder);
	g_autoptr(json_t) existing = NULL;
	if (find_name_conflict(engine, store, (uint64_t)number_in(record, "tenant"), text_in(record, "name"),
			       replace, &existing, error) < 0 ||
	    (!existing && check_count(engine, store, (uint64_t)number_in(record, "tenant"), error) < 0) ||
	    (quota_bytes && check_quota(engine, store, record, existing, quota_bytes, error) < 0))
		return -1;
	if (renameat(AT_FDCWD, staging->path, store_fd, text_in(record, "id")) < 0 || fsync(store_fd) < 0)
		return fail_errno(error, "store the %s", store->noun);
	g_autofree char *replaced = existing ? path_of(engine, store, text_in(existing, "id")) : NULL;
	if (replaced)
		discard_folder(engine, replaced, &(struct error){ 0 });
	return 0;
}
