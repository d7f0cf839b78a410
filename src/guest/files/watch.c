/*
 * Watching a folder. inotify sees one folder at a time, so each folder beneath the top gets an inotify watch
 * of its own, here called a mark.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/tree.h"
#include "guest/files/operations.h"

static const uint32_t change_masks[FILE_CHANGE_COUNT] = {
	[FILE_CREATED] = IN_CREATE,    [FILE_WRITTEN] = IN_MODIFY,
	[FILE_REMOVED] = IN_DELETE,    [FILE_MOVED_FROM] = IN_MOVED_FROM,
	[FILE_MOVED_TO] = IN_MOVED_TO, [FILE_ATTRIBUTES_CHANGED] = IN_ATTRIB,
};

#define WATCH_MASK                                                                                           \
	(IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF |           \
	 IN_ONLYDIR | IN_EXCL_UNLINK)

enum {
	MAX_MARKS = 16384
};

struct mark {
	int id;
	char *prefix; /* from the top, with its last slash; "" for the top itself */
};

struct watcher {
	const char *top;
	bool recursive;
	int inotify_fd;
	struct mark *marks; /* by id; the top's is first */
	size_t mark_count;
	uint32_t upload_cookie;
	struct error *error;
};

static void watcher_clear(struct watcher *watcher)
{
	for (size_t i = 0; i < watcher->mark_count; i++)
		free(watcher->marks[i].prefix);
	free(watcher->marks);
	close_fd(&watcher->inotify_fd);
}

static int compare_marks(const void *one, const void *other)
{
	return ((const struct mark *)one)->id - ((const struct mark *)other)->id;
}

static struct mark *find_mark(const struct watcher *watcher, int id)
{
	return bsearch(&(struct mark){ .id = id }, watcher->marks, watcher->mark_count, sizeof(struct mark),
		       compare_marks);
}

/* A folder that has gone or cannot be read is passed over. */
static int add_mark(struct watcher *watcher, const char *path)
{
	char full[2 * PATH_MAX];
	snprintf(full, sizeof(full), "%s/%s", watcher->top, path);
	int id = inotify_add_watch(watcher->inotify_fd, full, WATCH_MASK | (*path ? IN_DONT_FOLLOW : 0));
	if ((id < 0 && errno == ENOSPC) || watcher->mark_count == MAX_MARKS)
		return fail(watcher->error, ERROR_TOO_LARGE,
			    "%s has too many folders to watch: the limit is %d, or less beside other watches",
			    watcher->top, MAX_MARKS);
	if (id < 0)
		return *path ? 0 : fail_errno(watcher->error, "watch %s", watcher->top);
	if (find_mark(watcher, id))
		return 0;
	struct mark mark = { .id = id };
	if (asprintf(&mark.prefix, "%s%s", path, *path ? "/" : "") < 0)
		return fail_errno(watcher->error, "watch %s", full);
	size_t index = watcher->mark_count++;
	for (; index > 0 && watcher->marks[index - 1].id > id; index--)
		watcher->marks[index] = watcher->marks[index - 1];
	watcher->marks[index] = mark;
	return 0;
}

static void drop_marks(struct watcher *watcher, const char *path)
{
	size_t length = strlen(path);
	size_t kept = 0;
	for (size_t i = 0; i < watcher->mark_count; i++) {
		struct mark mark = watcher->marks[i];
		if (strncmp(mark.prefix, path, length) == 0 && mark.prefix[length] == '/') {
			inotify_rm_watch(watcher->inotify_fd, mark.id);
			free(mark.prefix);
		} else {
			watcher->marks[kept++] = mark;
		}
	}
	watcher->mark_count = kept;
}

static void send_change(enum file_change change, const char *path, bool is_folder)
{
	send_record(&(struct file_record){ .info.mode = is_folder ? S_IFDIR : 0, .change = change }, path,
		    "");
}

struct descent {
	struct watcher *watcher;
	const char *path;
	bool is_new; /* its entries were made before it was marked, and are still to be reported */
};

static enum tree_step mark_entry(const struct tree_entry *entry, void *user)
{
	const struct descent *descent = user;
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s%s%s", descent->path, *descent->path ? "/" : "", entry->path);
	bool is_folder = S_ISDIR(entry->status.stx_mode);
	if (is_folder && add_mark(descent->watcher, path) < 0)
		return TREE_STOP;
	if (descent->is_new)
		send_change(FILE_CREATED, path, is_folder);
	return TREE_CONTINUE;
}

static int mark_beneath(struct watcher *watcher, const char *path, bool is_new)
{
	char full[2 * PATH_MAX];
	snprintf(full, sizeof(full), "%s/%s", watcher->top, path);
	struct descent descent = { watcher, path, is_new };
	return watcher->recursive && tree_walk(AT_FDCWD, full, mark_entry, &descent) == TREE_STOPPED ? -1 : 0;
}

static enum file_change change_of(const struct watcher *watcher, const struct inotify_event *event)
{
	if (event->mask & IN_MOVED_TO && event->cookie == watcher->upload_cookie)
		return FILE_WRITTEN;
	enum file_change change = FILE_CREATED;
	while (change < FILE_ATTRIBUTES_CHANGED && !(event->mask & change_masks[change]))
		change++;
	return change;
}

static int handle_named_event(struct watcher *watcher, const char *prefix, const struct inotify_event *event)
{
	if (strncmp(event->name, UPLOAD_PREFIX, strlen(UPLOAD_PREFIX)) == 0) {
		watcher->upload_cookie = event->cookie ? event->cookie : watcher->upload_cookie;
		return 0;
	}
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s%s", prefix, event->name);
	bool descend = event->mask & IN_ISDIR && watcher->recursive;
	bool arrived = descend && event->mask & (IN_CREATE | IN_MOVED_TO);
	if (descend && event->mask & (IN_DELETE | IN_MOVED_FROM))
		drop_marks(watcher, path);
	if (arrived && add_mark(watcher, path) < 0)
		return -1;
	send_change(change_of(watcher, event), path, event->mask & IN_ISDIR);
	return arrived ? mark_beneath(watcher, path, event->mask & IN_CREATE) : 0;
}

static int fail_top_gone(const struct watcher *watcher)
{
	return fail(watcher->error, ERROR_NOT_FOUND, "%s was removed or moved", watcher->top);
}

/* Among the events that were lost, any folder may have been moved or removed, the top included. */
static int recover_from_overflow(struct watcher *watcher)
{
	/* The kernel keeps its marks: removing each would queue an event, and might overflow again. */
	while (watcher->mark_count > 1)
		free(watcher->marks[--watcher->mark_count].prefix);
	int top_id = inotify_add_watch(watcher->inotify_fd, watcher->top, WATCH_MASK);
	int status =
		top_id == watcher->marks[0].id ? mark_beneath(watcher, "", false) : fail_top_gone(watcher);
	/* Last, so that a client which lists the folder on hearing this misses nothing. */
	send_change(FILE_CHANGES_LOST, "", true);
	return status;
}

static int handle_event(struct watcher *watcher, const struct inotify_event *event)
{
	if (event->mask & IN_Q_OVERFLOW)
		return recover_from_overflow(watcher);
	const struct mark *mark = find_mark(watcher, event->wd);
	if (mark == watcher->marks && event->mask & (IN_DELETE_SELF | IN_MOVE_SELF))
		return fail_top_gone(watcher);
	return mark && event->len ? handle_named_event(watcher, mark->prefix, event) : 0;
}

static int stream_changes(struct watcher *watcher)
{
	static char events[16384] __attribute__((aligned(__alignof__(struct inotify_event))));
	for (;;) {
		/*
		 * The host sends nothing more, so a readable channel has been closed. gVisor reports no
		 * POLLRDHUP.
		 */
		struct pollfd waits[] = { { CHANNEL_FD, POLLIN }, { watcher->inotify_fd, POLLIN } };
		if (poll(waits, LENGTH(waits), -1) > 0 && waits[0].revents)
			return 0;
		ssize_t size = read(watcher->inotify_fd, events, sizeof(events));
		for (ssize_t at = 0; at < size;) {
			const struct inotify_event *event = (const struct inotify_event *)(events + at);
			if (handle_event(watcher, event) < 0)
				return -1;
			at += (ssize_t)(sizeof(*event) + event->len);
		}
	}
}

int watch_folder(const struct file_request *request, struct file_reply *reply)
{
	cleanup_with(watcher_clear) struct watcher watcher = {
		.top = request->path,
		.recursive = request->flags & FILE_RECURSIVE,
		.marks = calloc(MAX_MARKS, sizeof(struct mark)),
		.inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
		.error = &reply->error,
	};
	if (watcher.inotify_fd < 0 || !watcher.marks)
		return fail(&reply->error, ERROR_BUSY, "the sandbox has no room for another watch");
	if (add_mark(&watcher, "") < 0 || mark_beneath(&watcher, "", false) < 0)
		return -1;
	begin_stream(reply);
	return stream_changes(&watcher);
}
