/* Watching a folder: as a stream, or by a watcher that the sandbox's life keeps and the caller polls. */
#include <string.h>

#include "api/e2b/routes.h"
#include "api/e2b/rpc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "util/tokens.h"

enum {
	MAX_WATCHERS = 64,
	ID_DIGITS = 16,
	/* A poll straight after a write must see it, though its event is still on the way. */
	SETTLE_MS = 25,
	MAX_POLL_MS = 250,
};

struct watcher {
	char *folder;
	bool recursive, include_entry;
	struct watch *watch;
	GMutex polling;
};

static void watcher_clear(void *pointer)
{
	struct watcher *watcher = pointer;
	watch_free(watcher->watch);
	g_free(watcher->folder);
	g_mutex_clear(&watcher->polling);
}

static void watcher_unref(void *watcher)
{
	g_atomic_rc_box_release_full(watcher, watcher_clear);
}

typedef struct watcher watcher_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(watcher_t, watcher_unref)

static struct watcher *watcher_new(const struct box_view *view, const json_t *message, struct error *error)
{
	static const struct field fields[] = {
		{ "path", read_string, offsetof(struct watcher, folder) },
		{ "recursive", read_boolean, offsetof(struct watcher, recursive) },
		{ "includeEntry", read_boolean, offsetof(struct watcher, include_entry) },
		{ NULL },
	};
	g_autoptr(watcher_t) watcher = g_atomic_rc_box_new0(struct watcher);
	g_mutex_init(&watcher->polling);
	if (e2b_read(message, fields, watcher, error) < 0)
		return NULL;
	g_autofree char *absolute = box_resolve_path(view, watcher->folder);
	g_free(watcher->folder);
	watcher->folder = g_canonicalize_filename(absolute, "/");
	watcher->watch = watch_begin(view, watcher->folder, watcher->recursive, error);
	return watcher->watch ? g_steal_pointer(&watcher) : NULL;
}

/* As watch_next, with the event in E2B's form. */
static int watcher_next(const struct watcher *watcher, struct http_call *call, const struct box_view *view,
			int64_t deadline_us, json_t **message, struct error *error)
{
	static const char *const types[FILE_CHANGE_COUNT] = {
		[FILE_CREATED] = "EVENT_TYPE_CREATE",  [FILE_WRITTEN] = "EVENT_TYPE_WRITE",
		[FILE_REMOVED] = "EVENT_TYPE_REMOVE",  [FILE_MOVED_FROM] = "EVENT_TYPE_RENAME",
		[FILE_MOVED_TO] = "EVENT_TYPE_CREATE", [FILE_ATTRIBUTES_CHANGED] = "EVENT_TYPE_CHMOD",
	};
	cleanup_file_event struct file_event event = { 0 };
	int came = watch_next(watcher->watch, http_hangup_fd(call), deadline_us, &event, error);
	if (came <= 0)
		return came;
	if (event.change == FILE_CHANGES_LOST)
		return fail(error, ERROR_BUSY, "changes came faster than they were read, and some are lost");

	const char *name = event.path + strlen(watcher->folder);
	*message = json_pack("{so ss}", "name", text_or_null(name + strspn(name, "/")), "type",
			     types[event.change]);
	cleanup_file_entry struct file_entry entry = { 0 };
	bool exists = event.change != FILE_REMOVED && event.change != FILE_MOVED_FROM;
	if (watcher->include_entry && exists && files_stat(view, event.path, &entry, error) == 0)
		json_object_set_new(*message, "entry", e2b_entry_to_json(view, &entry));
	return 1;
}

static int send_changes(struct http_call *call, const struct box_view *view, const struct watcher *watcher,
			struct error *error)
{
	int64_t deadline_us = deadline_after_ms(rpc_timeout_ms(call));
	while (clock_now_us() < deadline_us) {
		json_t *change = NULL;
		int came = watcher_next(watcher, call, view,
					MIN(deadline_us, deadline_after_ms(rpc_keepalive_ms(call))), &change,
					error);
		if (came < 0 ||
		    rpc_send(call,
			     came ? json_pack("{so}", "filesystem", change) : json_pack("{s{}}", "keepalive"),
			     error) < 0)
			return -1;
	}
	return fail(error, ERROR_TIMEOUT, "the watch's timeout passed");
}

int e2b_watch_dir(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	g_autoptr(json_t) message = rpc_receive_only(call, error);
	if (!message || e2b_use_sandbox(call, &use, error) < 0)
		return -1;
	http_forgo_grace(call);
	g_autoptr(watcher_t) watcher = watcher_new(&use.view, message, error);
	if (!watcher || rpc_begin(call, json_pack("{s{}}", "start"), error) < 0)
		return -1;
	return rpc_end(call, send_changes(call, &use.view, watcher, error), error);
}

struct table {
	GMutex lock;
	GHashTable *by_id;
};

static void *table_new(void)
{
	struct table *table = g_new(struct table, 1);
	g_mutex_init(&table->lock);
	table->by_id = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, watcher_unref);
	return table;
}

static void table_free(void *pointer)
{
	struct table *table = pointer;
	g_hash_table_unref(table->by_id);
	g_mutex_clear(&table->lock);
	g_free(table);
}

static struct table *table_of(const struct sandbox_use *use)
{
	static const struct instance_data_kind kind = { table_new, table_free };
	return instance_data_get(use, &kind);
}

int e2b_create_watcher(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	g_autoptr(json_t) message = http_body_json(call, E2B_BODY_BYTES, error);
	if (!message || e2b_use_sandbox(call, &use, error) < 0)
		return -1;
	g_autoptr(watcher_t) watcher = watcher_new(&use.view, message, error);
	if (!watcher)
		return -1;
	struct table *table = table_of(&use);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	if (g_hash_table_size(table->by_id) == MAX_WATCHERS)
		return fail(error, ERROR_BUSY, "a sandbox may have at most %d watchers; stop one first",
			    MAX_WATCHERS);
	char *id = token_new("w", ID_DIGITS);
	g_hash_table_insert(table->by_id, id, g_steal_pointer(&watcher));
	return http_reply_json(call, 200, json_pack("{ss}", "watcherId", id), error);
}

static struct watcher *find(struct http_call *call, struct sandbox_use *use, bool remove, struct error *error)
{
	static const struct field fields[] = { { "watcherId", read_string }, { NULL } };
	g_autofree char *id = NULL;
	if (e2b_read_body(call, fields, (void *)&id, error) < 0 || e2b_use_sandbox(call, use, error) < 0)
		return NULL;
	struct table *table = table_of(use);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	struct watcher *watcher = id ? g_hash_table_lookup(table->by_id, id) : NULL;
	if (!watcher) {
		error_set(error, ERROR_NOT_FOUND, "there is no such watcher");
		return NULL;
	}
	watcher = g_atomic_rc_box_acquire(watcher);
	if (remove)
		g_hash_table_remove(table->by_id, id);
	return watcher;
}

int e2b_get_watcher_events(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	g_autoptr(watcher_t) watcher = find(call, &use, false, error);
	if (!watcher)
		return -1;
	g_autoptr(GMutexLocker) polling = g_mutex_locker_new(&watcher->polling);
	g_autoptr(json_t) events = json_array();
	int came = 1;
	for (int64_t end_us = deadline_after_ms(MAX_POLL_MS); came > 0 && clock_now_us() < end_us;) {
		json_t *change = NULL;
		came = watcher_next(watcher, call, &use.view, deadline_after_ms(SETTLE_MS), &change, error);
		json_array_append_new(events, change);
	}
	/* What came before the watch ended is given first; the next poll fails too. */
	if (came < 0 && (error->kind == ERROR_BUSY || json_array_size(events) == 0))
		return -1;
	return http_reply_json(call, 200, json_pack("{sO}", "events", events), error);
}

int e2b_remove_watcher(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	g_autoptr(watcher_t) watcher = find(call, &use, true, error);
	return watcher ? rpc_reply_empty(call, error) : -1;
}
