#include "sandbox/core/foreground_runs.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"

enum {
	STALL_US = 500000,
	WATCH_US = 1500000, /* by then a cell that ignores its interrupt has been killed */
	LOOK_INTERVAL_MS = 20
};

struct roll {
	GMutex lock;
	GSList *attendances;
};

static void *roll_create(void)
{
	struct roll *roll = g_new0(struct roll, 1);
	g_mutex_init(&roll->lock);
	return roll;
}

static void roll_free(void *resident)
{
	struct roll *roll = resident;
	g_mutex_clear(&roll->lock);
	g_free(roll);
}

static const struct instance_data_kind roll_kind = { roll_create, roll_free };

const struct run_io *attendance_begin(struct attendance *attendance, const struct sandbox_use *use,
				      const struct run_io *io, struct error *error)
{
	if (io->run_control_fd >= 0)
		return io;
	if (pipe2(attendance->run_control_fds, O_CLOEXEC | O_NONBLOCK) < 0) {
		error_set_errno(error, "make a pipe");
		return NULL;
	}
	attendance->io = *io;
	attendance->io.run_control_fd = attendance->run_control_fds[0];
	struct roll *roll = attendance->roll = instance_data_get(use, &roll_kind);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roll->lock);
	roll->attendances = g_slist_prepend(roll->attendances, attendance);
	return &attendance->io;
}

void attendance_end(struct attendance *attendance)
{
	struct roll *roll = attendance->roll;
	if (!roll)
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roll->lock);
	roll->attendances = g_slist_remove(roll->attendances, attendance);
	close_pair(&attendance->run_control_fds);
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
		if (poll(&(struct pollfd){ .fd = watch->run_control_fd }, 1, LOOK_INTERVAL_MS) > 0)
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
	struct roll *roll = instance_data_get(use, &roll_kind);
	g_autoptr(GArray) watches = g_array_new(FALSE, FALSE, sizeof(struct stall_watch));
	g_mutex_lock(&roll->lock);
	for (const GSList *link = roll->attendances; link; link = link->next) {
		const struct attendance *attendance = link->data;
		if (write(attendance->run_control_fds[1], &cancel, sizeof(cancel)) < 0)
			continue;
		struct stall_watch watch = stall_watch_begin(&attendance->io);
		g_array_append_val(watches, watch);
	}
	g_mutex_unlock(&roll->lock);

	for (unsigned i = 0; i < watches->len; i++)
		stall_watch_finish(&g_array_index(watches, struct stall_watch, i));
	return (int)watches->len;
}
