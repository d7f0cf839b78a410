#include "sandbox/core/saved_contexts.h"

#include "base/cleanup.h"
#include "engine/supply/folder_store.h"
#include "sandbox/core/state.h"

/* Enough for a sandbox's own contexts and shells, and as many again from snapshots. */
enum {
	MAX_ENTRIES = 144
};

/* The store's table of saved contexts is named `rosters`. */
static json_t *read_saved(struct sandbox *sandbox, struct error *error)
{
	g_autoptr(json_t) rows =
		store_query(sandbox->registry->store, "SELECT contexts FROM rosters WHERE sandbox = ?",
			    json_pack("[s]", sandbox->id), error);
	if (!rows)
		return NULL;
	const char *text = row_text(json_array_get(rows, 0), "contexts");
	json_t *saved = text ? json_loads(text, 0, NULL) : NULL;
	return saved ? saved : json_array();
}

static int write_saved(struct sandbox *sandbox, const json_t *saved, struct error *error)
{
	cleanup_free char *text = json_dumps(saved, JSON_COMPACT);
	/* Selecting from the sandbox's row writes nothing if a delete has erased that row by now. */
	return store_change(sandbox->registry->store,
			    "REPLACE INTO rosters SELECT id, ? FROM sandboxes WHERE id = ?",
			    json_pack("[s s]", text, sandbox->id), error);
}

json_t *saved_contexts_load(struct sandbox *sandbox, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->saved_contexts_lock);
	return read_saved(sandbox, error);
}

static bool is_current_instance(const struct sandbox_use *use)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&use->sandbox->registry->lock);
	return use->sandbox->instance == use->instance;
}

int saved_contexts_store(const struct sandbox_use *use, json_t *saved, struct error *error)
{
	struct sandbox *sandbox = use->sandbox;
	g_autoptr(json_t) owned = saved;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->saved_contexts_lock);
	if (!is_current_instance(use))
		return fail(error, ERROR_CONFLICT, "sandbox %s has just been stopped or deleted",
			    sandbox->id);
	return write_saved(sandbox, owned, error);
}

static json_t *find_same_entry(const json_t *saved, const json_t *entry)
{
	static const char *const names[] = { "shell", "id", "language" };
	for (size_t i = 0; i < json_array_size(saved); i++) {
		json_t *other = json_array_get(saved, i);
		size_t same = 0;
		while (same < LENGTH(names) &&
		       json_equal(json_object_get(entry, names[same]), json_object_get(other, names[same])))
			same++;
		if (same == LENGTH(names))
			return other;
	}
	return NULL;
}

static json_t *copy_entry(const json_t *entry, const struct sandbox_spec *spec)
{
	json_t *copy = json_deep_copy(entry);
	json_object_set_new(copy, "copied", json_true());
	/* Shells and default contexts were given no directory, and start in their sandbox's workdir. */
	if (json_is_true(json_object_get(entry, "shell")) ||
	    g_strcmp0(row_text(entry, "id"), DEFAULT_CONTEXT) == 0)
		json_object_set_new(copy, "cwd", text_or_null(sandbox_spec_workdir(spec)));
	return copy;
}

int saved_contexts_inherit(struct sandbox *sandbox, const json_t *source, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->saved_contexts_lock);
	g_autoptr(json_t) saved = read_saved(sandbox, error);
	if (!saved)
		return -1;
	bool has_changed = false;
	for (size_t i = 0; i < json_array_size(source); i++) {
		const json_t *entry = json_array_get(source, i);
		if (!json_is_true(json_object_get(entry, "used")))
			continue;
		json_t *own = find_same_entry(saved, entry);
		if (own)
			json_object_set_new(own, "used", json_true());
		else if (json_array_size(saved) < MAX_ENTRIES)
			json_array_append_new(saved, copy_entry(entry, sandbox->record.spec));
		has_changed = true;
	}
	return has_changed ? write_saved(sandbox, saved, error) : 0;
}

json_t *saved_contexts_of_snapshot(const struct sandbox *sandbox, const char *snapshot, struct error *error)
{
	cleanup_stored_folder struct stored_folder held = { 0 };
	if (folder_store_take(sandbox->registry->engine, &snapshot_store, sandbox->tenant, snapshot, &held,
			      error) < 0)
		return NULL;
	return json_incref(json_object_get(held.record, "contexts")) ?: json_array();
}
