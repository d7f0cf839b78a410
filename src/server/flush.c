/*
 * One change can touch the store, a file's data and several folders, some beneath an overlay that ignores
 * fsync(). One syncfs() covers them all, and covers other callers' changes too: those who arrive during a
 * flush share the next.
 */
#include "server/flush.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"

/* One flush, and the callers who wait for it. Each holds a reference. */
struct batch {
	bool is_done;
	int status;
	struct error error;
};

static struct {
	GMutex lock;
	GCond done;
	bool is_running;
	struct batch *next; /* or NULL while nobody waits */
} flushes;

static int flush_filesystem(const char *path, GArray *flushed, struct error *error)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return errno == ENOENT ? 0 : fail_errno(error, "find %s", path);
	for (unsigned i = 0; i < flushed->len; i++)
		if (g_array_index(flushed, dev_t, i) == status.st_dev)
			return 0;
	/* A mounted socket or device stores nothing. */
	if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
		return 0;
	g_array_append_val(flushed, status.st_dev);
	cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 || syncfs(fd) < 0 ? fail_errno(error, "flush %s", path) : 0;
}

static int flush_filesystems(const struct engine *engine, struct error *error)
{
	g_autoptr(GArray) flushed = g_array_new(FALSE, FALSE, sizeof(dev_t));
	if (flush_filesystem(engine->state_dir, flushed, error) < 0 ||
	    (engine->images_home && flush_filesystem(engine->images_home, flushed, error) < 0))
		return -1;
	for (unsigned i = 0; i < engine->mounts->len; i++) {
		const struct host_mount *mount = &g_array_index(engine->mounts, struct host_mount, i);
		if (mount->writable && flush_filesystem(mount->source, flushed, error) < 0)
			return -1;
	}
	return 0;
}

int flush_to_disk(const struct engine *engine, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&flushes.lock);
	flushes.next = flushes.next ? g_rc_box_acquire(flushes.next) : g_rc_box_new0(struct batch);
	struct batch *batch = flushes.next;
	/* A flush that is already under way may miss this caller's change. */
	while (flushes.is_running && !batch->is_done)
		g_cond_wait(&flushes.done, &flushes.lock);
	if (!batch->is_done) {
		flushes.next = NULL;
		flushes.is_running = true;
		g_mutex_unlock(&flushes.lock);
		batch->status = flush_filesystems(engine, &batch->error);
		g_mutex_lock(&flushes.lock);
		batch->is_done = true;
		flushes.is_running = false;
		g_cond_broadcast(&flushes.done);
	}
	int status = batch->status;
	if (status < 0)
		error_set(error, ERROR_INTERNAL, "the change was made, but may not survive a power cut: %s",
			  batch->error.message);
	g_rc_box_release(batch);
	return status;
}
