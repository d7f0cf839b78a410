#include "engine/interpreter/backlog.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"

enum {
	KEPT_BYTES = 16 << 10,
	READ_BYTES = 64 << 10,
	/*
	 * A job that prints without end is slowed to one pipe buffer in each such interval, and so costs the
	 * host little.
	 */
	REST_MS = 5
};

struct backlog {
	GMutex lock; /* guards all reads and @kept. A cell holds it, which takes no system call */
	GThread *thread;
	int output_fds[2];
	int stop_fd;
	GString *kept[2];
	bool has_dropped;
};

/* Returns false at the end of the stream. */
static bool buffer_output(struct backlog *backlog, enum stream stream)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&backlog->lock);
	char bytes[READ_BYTES];
	ssize_t size = read(backlog->output_fds[stream], bytes, sizeof(bytes));
	if (size <= 0)
		return size < 0;

	GString *kept = g_string_append_len(backlog->kept[stream], bytes, size);
	if (kept->len > KEPT_BYTES) {
		const char *start = g_utf8_find_next_char(kept->str + kept->len - KEPT_BYTES - 1, NULL);
		g_string_erase(kept, 0, start - kept->str);
		backlog->has_dropped = true;
	}
	return true;
}

static void *drain_until_stopped(void *pointer)
{
	struct backlog *backlog = pointer;
	struct pollfd waits[] = { { backlog->output_fds[STREAM_STDOUT], POLLIN },
				  { backlog->output_fds[STREAM_STDERR], POLLIN },
				  { backlog->stop_fd, POLLIN } };
	struct pollfd *stop = &waits[2];
	do {
		if (poll(waits, LENGTH(waits), -1) < 0)
			continue;
		for (enum stream stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++)
			if (waits[stream].revents && !buffer_output(backlog, stream))
				waits[stream].fd = -1;
	} while (poll(stop, 1, REST_MS) <= 0);
	return NULL;
}

struct backlog *backlog_new(const int output_fds[2], struct error *error)
{
	struct backlog *backlog = g_new(struct backlog, 1);
	*backlog = (struct backlog){ .output_fds = { output_fds[0], output_fds[1] },
				     .kept = { g_string_new(NULL), g_string_new(NULL) },
				     .stop_fd = eventfd(0, EFD_CLOEXEC) };
	g_mutex_init(&backlog->lock);
	if (backlog->stop_fd >= 0)
		backlog->thread = g_thread_try_new("backlog", drain_until_stopped, backlog, NULL);
	if (backlog->thread)
		return backlog;
	error_set(error, ERROR_BUSY, "the server has no thread or descriptor left for another interpreter");
	backlog_free(backlog);
	return NULL;
}

void backlog_free(struct backlog *backlog)
{
	if (!backlog)
		return;
	if (backlog->thread) {
		eventfd_write(backlog->stop_fd, 1);
		g_thread_join(backlog->thread);
	}
	close_fd(&backlog->stop_fd);
	g_string_free(backlog->kept[STREAM_STDOUT], TRUE);
	g_string_free(backlog->kept[STREAM_STDERR], TRUE);
	g_mutex_clear(&backlog->lock);
	g_free(backlog);
}

void backlog_suspend(struct backlog *backlog, const struct relay *relay)
{
	g_mutex_lock(&backlog->lock);
	if (backlog->has_dropped)
		notice_add(
			&relay->result->notice,
			"Of what was printed since the last run here, only the last 16 KiB of each stream is shown.");
	backlog->has_dropped = false;
	for (enum stream stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++) {
		GString *kept = backlog->kept[stream];
		if (kept->len == 0)
			continue;
		capture_add(&relay->result->output[stream], kept->str, kept->len);
		if (relay->io->on_output)
			relay->io->on_output(relay->io->user, stream, kept->str, kept->len);
		g_string_truncate(kept, 0);
	}
}

void backlog_resume(struct backlog *backlog)
{
	g_mutex_unlock(&backlog->lock);
}
