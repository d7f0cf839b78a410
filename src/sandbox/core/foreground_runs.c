#include "sandbox/core/foreground_runs.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"

enum {
	STALL_US = 500000,
	WATCH_US = 1500000, /* by then a cell that ignores its interrupt has been killed */
	POLL_INTERVAL_MS = 20
};

struct foreground_runs {
	GMutex lock;
	GSList *runs;
};

static void *foreground_runs_create(void)
{
	struct foreground_runs *table = g_new0(struct foreground_runs, 1);
	g_mutex_init(&table->lock);
	return table;
}

static void foreground_runs_free(void *data)
{
	struct foreground_runs *table = data;
	g_mutex_clear(&table->lock);
	g_free(table);
}

static const struct instance_data_kind foreground_runs_kind = { foreground_runs_create,
								foreground_runs_free };

const struct run_io *foreground_run_begin(struct foreground_run *run, const struct sandbox_use *use,
					  const struct run_io *io, struct error *error)
{
	if (io->run_control_fd >= 0)
		return io;
	if (pipe2(run->run_control_fds, O_CLOEXEC | O_NONBLOCK) < 0) {
		error_set_errno(error, "make a pipe");
		return NULL;
	}
	run->io = *io;
	run->io.run_control_fd = run->run_control_fds[0];
	struct foreground_runs *table = run->table = instance_data_get(use, &foreground_runs_kind);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	table->runs = g_slist_prepend(table->runs, run);
	return &run->io;
}

void foreground_run_end(struct foreground_run *run)
{
	struct foreground_runs *table = run->table;
	if (!table)
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	table->runs = g_slist_remove(table->runs, run);
	close_pair(&run->run_control_fds);
}

struct stall_watch stall_watch_begin(const struct run_io *io)
{
	if (!io || !io->on_output || io->hangup_fd < 0)
		return (struct stall_watch){ -1, -1 };
	return (struct stall_watch){ fcntl(io->hangup_fd, F_DUPFD_CLOEXEC, 0),
				     fcntl(io->run_control_fd, F_DUPFD_CLOEXEC, 0), clock_now_us() };
}

static bool client_stalls(const struct stall_watch *watch)
{
	for (int64_t writable_us = watch->begun_us;;) {
		if (poll(&(struct pollfd){ .fd = watch->run_control_fd }, 1, POLL_INTERVAL_MS) > 0)
			return false;
		int64_t now_us = clock_now_us();
		if (poll(&(struct pollfd){ watch->client_fd, POLLOUT }, 1, 0) != 0)
			writable_us = now_us;
		if (now_us - writable_us > STALL_US)
			return true;
		if (writable_us - watch->begun_us > WATCH_US)
			return false;
	}
}

void stall_watch_finish(struct stall_watch *watch)
{
	if (watch->client_fd >= 0 && client_stalls(watch))
		shutdown(watch->client_fd, SHUT_RDWR);
	close_fd(&watch->client_fd);
	close_fd(&watch->run_control_fd);
}

int foreground_runs_cancel_all(const struct sandbox_use *use)
{
	static const struct run_control cancel = { .kind = RUN_CONTROL_CANCEL };
	struct foreground_runs *table = instance_data_get(use, &foreground_runs_kind);
	g_autoptr(GArray) watches = g_array_new(FALSE, FALSE, sizeof(struct stall_watch));
	g_mutex_lock(&table->lock);
	for (const GSList *link = table->runs; link; link = link->next) {
		const struct foreground_run *run = link->data;
		if (write(run->run_control_fds[1], &cancel, sizeof(cancel)) < 0)
			continue;
		struct stall_watch watch = stall_watch_begin(&run->io);
		g_array_append_val(watches, watch);
	}
	g_mutex_unlock(&table->lock);

	for (unsigned i = 0; i < watches->len; i++)
		stall_watch_finish(&g_array_index(watches, struct stall_watch, i));
	return (int)watches->len;
}
