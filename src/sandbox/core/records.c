/*
 * Sandboxes in the store. A sandbox exists if it has both a row and a folder. Creating makes the folder
 * first, unless its files are a copy, and deleting removes the folder first, which works on a full disk. A
 * row without its folder, or an empty folder without its row, is cleared at the server's next start.
 */
#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/state_dir.h"
#include "base/tree.h"
#include "sandbox/core/state.h"
#include "util/log.h"

int record_write(struct sandbox *sandbox, const struct record *record, struct error *error)
{
	struct registry *registry = sandbox->registry;
	g_mutex_lock(&registry->lock);
	int64_t active_us = sandbox->stored_active_us = sandbox->active_us;
	g_mutex_unlock(&registry->lock);

	g_autoptr(json_t) spec = sandbox_spec_to_json(record->spec);
	cleanup_free char *spec_text = json_dumps(spec, JSON_COMPACT);
	return store_change(
		registry->store,
		"REPLACE INTO sandboxes (id, tenant, name, state, spec, idempotency_key, order_digest,"
		" created_us, active_us, expires_us) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		json_pack("[s I s? s s s? s? I I I]", sandbox->id, (json_int_t)sandbox->tenant, sandbox->name,
			  sandbox_state_names[record->state], spec_text, sandbox->idempotency_key,
			  sandbox->params_digest, (json_int_t)sandbox->created_us, (json_int_t)active_us,
			  (json_int_t)record->expires_us),
		error);
}

/* The store is written first, so that a failed write changes nothing. */
int record_commit(struct sandbox *sandbox, struct record record, struct error *error)
{
	if (record_write(sandbox, &record, error) < 0)
		return -1;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	sandbox->record = record;
	return 0;
}

int record_erase(struct registry *registry, const char *id, struct error *error)
{
	return store_change(registry->store, "DELETE FROM sandboxes WHERE id = ?", json_pack("[s]", id),
			    error);
}

static int load_record(struct registry *registry, const json_t *row, struct error *error)
{
	cleanup_spec struct sandbox_spec spec = sandbox_spec_copy(&sandbox_spec_defaults);
	g_autoptr(json_t) fields = json_loads(row_text(row, "spec"), 0, NULL);
	if (fields_read(fields, &(struct field_set){ sandbox_spec_fields, &spec }, 1, error) < 0)
		return -1;

	cleanup_sandbox struct sandbox *sandbox = sandbox_new(registry, &spec);
	g_strlcpy(sandbox->id, row_text(row, "id"), sizeof(sandbox->id));
	sandbox->tenant = (uint64_t)row_number(row, "tenant");
	sandbox->name = g_strdup(row_text(row, "name"));
	sandbox->idempotency_key = g_strdup(row_text(row, "idempotency_key"));
	sandbox->params_digest = g_strdup(row_text(row, "order_digest"));
	sandbox->created_us = row_number(row, "created_us");
	sandbox->active_us = sandbox->stored_active_us = row_number(row, "active_us");
	sandbox->record.expires_us = row_number(row, "expires_us");
	sandbox->had_instance = true;

	sandbox->record.state = SANDBOX_STOPPED;
	for (enum sandbox_state state = SANDBOX_RUNNING; state < SANDBOX_DELETED; state++)
		if (g_strcmp0(row_text(row, "state"), sandbox_state_names[state]) == 0)
			sandbox->record.state = state;
	bool uses_capacity = sandbox->record.state != SANDBOX_STOPPED;
	sandbox->loss = uses_capacity ? LOSS_RESTART : LOSS_STOP;
	registry->capacity_used += uses_capacity;
	registry->last_created_us = MAX(registry->last_created_us, sandbox->created_us);
	registry_insert(registry, sandbox);
	return 0;
}

static int list_folders(const struct registry *registry, GHashTable *names, struct error *error)
{
	g_autofree char *path = g_build_filename(registry->engine->state_dir, SANDBOXES_FOLDER, NULL);
	cleanup_dir DIR *dir = opendir(path);
	if (!dir)
		return errno == ENOENT ? 0 : fail_errno(error, "read %s", path);
	for (struct dirent *entry = readdir(dir); entry; entry = readdir(dir))
		/* A name that begins with a letter is a shared sandbox's, which has no record. */
		if (g_ascii_isdigit(entry->d_name[0]) &&
		    !entry->d_name[strspn(entry->d_name, "abcdefghijklmnopqrstuvwxyz0123456789")])
			g_hash_table_add(names, g_strdup(entry->d_name));
	return 0;
}

static enum tree_step stop_at_content(const struct tree_entry *entry, void *unused)
{
	(void)unused;
	return entry->depth > 1 ? TREE_STOP : TREE_CONTINUE;
}

/*
 * A folder without a row is empty if its create was cut short. If it holds files, then it is the store that
 * was lost, and the files must be kept.
 */
static bool holds_files(const struct registry *registry, const char *id)
{
	g_autofree char *path = g_build_filename(registry->engine->state_dir, SANDBOXES_FOLDER, id, NULL);
	return tree_walk(AT_FDCWD, path, stop_at_content, NULL) != TREE_WALKED;
}

static void clear_orphan(struct registry *registry, const char *id, bool has_folder)
{
	struct backend *backend = registry->engine->backend;
	struct error error;
	int status =
		has_folder ? backend->ops->forget(backend, id, &error) : record_erase(registry, id, &error);
	log_warning("orphan", log_text("sandbox", id), log_text("lacks", has_folder ? "record" : "folder"),
		    log_text("error", status < 0 ? error.message : NULL));
}

int records_load(struct registry *registry, struct error *error)
{
	g_autoptr(GHashTable) folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(json_t) rows = store_query(registry->store, "SELECT * FROM sandboxes", NULL, error);
	if (!rows || list_folders(registry, folders, error) < 0)
		return -1;

	size_t index;
	json_t *row;
	json_array_foreach(rows, index, row) {
		/* An unreadable record keeps its row and files, and the other sandboxes are served. */
		if (!g_hash_table_remove(folders, row_text(row, "id")))
			clear_orphan(registry, row_text(row, "id"), false);
		else if (load_record(registry, row, error) < 0)
			log_error("record_unreadable", log_text("sandbox", row_text(row, "id")),
				  log_text("error", error->message));
	}
	g_autoptr(GList) strays = g_hash_table_get_keys(folders);
	for (const GList *stray = strays; stray; stray = stray->next) {
		if (holds_files(registry, stray->data))
			log_warning("files_without_record", log_text("sandbox", stray->data));
		else
			clear_orphan(registry, stray->data, true);
	}
	return 0;
}
