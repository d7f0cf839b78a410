/*
 * File watchers: watches on a folder that a client can leave in a sandbox under an id, and poll in later
 * calls. They last until they are removed or the sandbox's instance ends. Any thread may call.
 */
#pragma once

#include "engine/box/files/files.h"
#include "sandbox/core/use.h"

typedef struct file_watcher file_watcher_t; /* for g_autoptr; it is reference-counted */

struct file_watcher_params {
	char *path; /* NULL for the working folder */
	bool recursive;
	bool with_entries; /* describe the file that each change leaves behind */
};

/* Returns a watcher that has no id yet; or NULL. */
struct file_watcher *file_watcher_new(const struct box_view *view, const struct file_watcher_params *params,
				      struct error *error);
void file_watcher_unref(struct file_watcher *watcher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(file_watcher_t, file_watcher_unref)

struct file_watcher_io {
	int hangup_fd; /* as for watch_next */
	/* @name is relative to the watched folder. @entry may be NULL, even with `with_entries`. */
	void (*on_change)(void *user, enum file_change change, const char *name,
			  const struct file_entry *entry);
	void *user;
};

/*
 * Waits for one change. Returns as watch_next does, except that lost changes are ERROR_BUSY. It takes no
 * lock, so it is for a watcher that only the caller holds.
 */
int file_watcher_next(struct file_watcher *watcher, const struct box_view *view,
		      const struct file_watcher_io *io, int64_t deadline_us, struct error *error);

/* Reports the changes since the last poll. Polls of one watcher run one at a time. */
int file_watcher_poll(struct file_watcher *watcher, const struct box_view *view,
		      const struct file_watcher_io *io, struct error *error);

/* Keeps a reference to @watcher. Returns its id, for the caller to free; or NULL with ERROR_BUSY. */
char *file_watchers_add(const struct sandbox_use *use, struct file_watcher *watcher, struct error *error);

/* These fail with ERROR_NOT_FOUND if @id is unknown or NULL. The first returns a reference. */
struct file_watcher *file_watchers_find(const struct sandbox_use *use, const char *id, struct error *error);
int file_watchers_remove(const struct sandbox_use *use, const char *id, struct error *error);
