#include "engine/sandbox/roster.h"

#include "base/cleanup.h"
#include "engine/sandbox/internal.h"

json_t *roster_load(const struct visit *visit, struct error *error)
{
	struct sandbox *sandbox = visit->sandbox;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->roster_lock);
	g_autoptr(json_t) rows =
		store_query(sandbox->registry->store, "SELECT contexts FROM rosters WHERE sandbox = ?",
			    json_pack("[s]", sandbox->id), error);
	if (!rows)
		return NULL;
	const char *text = row_text(json_array_get(rows, 0), "contexts");
	json_t *roster = text ? json_loads(text, 0, NULL) : NULL;
	return roster ? roster : json_array();
}

static bool is_present(const struct visit *visit)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&visit->sandbox->registry->lock);
	return visit->sandbox->life == visit->life;
}

int roster_store(const struct visit *visit, json_t *roster, struct error *error)
{
	struct sandbox *sandbox = visit->sandbox;
	g_autoptr(json_t) owned = roster;
	cleanup_free char *text = json_dumps(owned, JSON_COMPACT);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->roster_lock);
	if (!is_present(visit))
		return fail(error, ERROR_CONFLICT, "sandbox %s has just been stopped or deleted",
			    sandbox->id);
	/* Through its row, which a delete may have erased by now. */
	return store_change(sandbox->registry->store,
			    "REPLACE INTO rosters SELECT id, ? FROM sandboxes WHERE id = ?",
			    json_pack("[s s]", text, sandbox->id), error);
}
