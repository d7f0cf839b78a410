#include "sandbox/files/watchers.h"

#include <string.h>

#include "base/clock.h"
#include "util/tokens.h"

enum {
	MAX_WATCHERS = 64,
	ID_DIGITS = 16,
	/* A poll straight after a write must see that write, though its event is still on the way. */
	EVENT_WAIT_MS = 25,
	MAX_POLL_MS = 250,
};

struct file_watcher {
	char *folder; /* absolute and canonical, so that each event's path starts with it */
	bool with_entries;
	struct watch *watch;
	GMutex poll_lock;
};

static void watcher_clear(void *pointer)
{
	struct file_watcher *watcher = pointer;
	watch_free(watcher->watch);
	g_free(watcher->folder);
	g_mutex_clear(&watcher->poll_lock);
}

void file_watcher_unref(struct file_watcher *watcher)
{
	g_atomic_rc_box_release_full(watcher, watcher_clear);
}

struct file_watcher *file_watcher_new(const struct box_view *view, const struct file_watcher_params *params,
				      struct error *error)
{
	g_autoptr(file_watcher_t) watcher = g_atomic_rc_box_new0(struct file_watcher);
	g_mutex_init(&watcher->poll_lock);
	g_autofree char *absolute = box_resolve_path(view, params->path);
	watcher->folder = g_canonicalize_filename(absolute, "/");
	watcher->with_entries = params->with_entries;
	watcher->watch = watch_begin(view, watcher->folder, params->recursive, error);
	return watcher->watch ? g_steal_pointer(&watcher) : NULL;
}

int file_watcher_next(struct file_watcher *watcher, const struct box_view *view,
		      const struct file_watcher_io *io, int64_t deadline_us, struct error *error)
{
	cleanup_file_event struct file_event event = { 0 };
	int received = watch_next(watcher->watch, io->hangup_fd, deadline_us, &event, error);
	if (received <= 0)
		return received;
	if (event.change == FILE_CHANGES_LOST)
		return fail(error, ERROR_BUSY, "changes came faster than they were read, and some are lost");

	cleanup_file_entry struct file_entry entry = { 0 };
	bool exists = event.change != FILE_REMOVED && event.change != FILE_MOVED_FROM;
	bool has_entry = watcher->with_entries && exists && files_stat(view, event.path, &entry, error) == 0;
	const char *name = event.path + strlen(watcher->folder);
	io->on_change(io->user, event.change, name + strspn(name, "/"), has_entry ? &entry : NULL);
	return 1;
}

int file_watcher_poll(struct file_watcher *watcher, const struct box_view *view,
		      const struct file_watcher_io *io, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&watcher->poll_lock);
	bool reported = false;
	int received = 1;
	for (int64_t end_us = deadline_after_ms(MAX_POLL_MS); received > 0 && clock_now_us() < end_us;) {
		received = file_watcher_next(watcher, view, io, deadline_after_ms(EVENT_WAIT_MS), error);
		reported |= received > 0;
	}
	/* If the watch has ended, earlier changes still count; the next poll reports the failure. */
	return received < 0 && (error->kind == ERROR_BUSY || !reported) ? -1 : 0;
}

struct table {
	GMutex lock;
	GHashTable *by_id;
};

static void *table_new(void)
{
	struct table *table = g_new(struct table, 1);
	g_mutex_init(&table->lock);
	table->by_id =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)file_watcher_unref);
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

char *file_watchers_add(const struct sandbox_use *use, struct file_watcher *watcher, struct error *error)
{
	struct table *table = table_of(use);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	if (g_hash_table_size(table->by_id) == MAX_WATCHERS) {
		error_set(error, ERROR_BUSY, "a sandbox may have at most %d watchers; stop one first",
			  MAX_WATCHERS);
		return NULL;
	}
	char *id = token_new("w", ID_DIGITS);
	g_hash_table_insert(table->by_id, g_strdup(id), g_atomic_rc_box_acquire(watcher));
	return id;
}

static struct file_watcher *look_up(const struct sandbox_use *use, const char *id, bool remove,
				    struct error *error)
{
	struct table *table = table_of(use);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	struct file_watcher *watcher = id ? g_hash_table_lookup(table->by_id, id) : NULL;
	if (!watcher) {
		error_set(error, ERROR_NOT_FOUND, "there is no such watcher");
		return NULL;
	}
	watcher = g_atomic_rc_box_acquire(watcher);
	if (remove)
		g_hash_table_remove(table->by_id, id);
	return watcher;
}

struct file_watcher *file_watchers_find(const struct sandbox_use *use, const char *id, struct error *error)
{
	return look_up(use, id, false, error);
}

int file_watchers_remove(const struct sandbox_use *use, const char *id, struct error *error)
{
	g_autoptr(file_watcher_t) watcher = look_up(use, id, true, error);
	return watcher ? 0 : -1;
}
