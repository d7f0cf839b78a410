#include "engine/live/attended.h"

#include <fcntl.h>

#include "base/cleanup.h"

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

static const struct resident_kind roll_kind = { roll_create, roll_free };

const struct run_io *attendance_begin(struct attendance *attendance, const struct visit *visit,
				      const struct run_io *io, struct error *error)
{
	if (io->steer_fd >= 0)
		return io;
	if (pipe2(attendance->steer_fds, O_CLOEXEC | O_NONBLOCK) < 0) {
		error_set_errno(error, "make a pipe");
		return NULL;
	}
	attendance->io = *io;
	attendance->io.steer_fd = attendance->steer_fds[0];
	struct roll *roll = attendance->roll = visit_resident(visit, &roll_kind);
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
	close_pair(&attendance->steer_fds);
}

int attended_cancel_all(const struct visit *visit)
{
	static const struct steer cancel = { .kind = STEER_CANCEL };
	struct roll *roll = visit_resident(visit, &roll_kind);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roll->lock);
	int count = 0;
	for (const GSList *link = roll->attendances; link; link = link->next)
		count += write(((struct attendance *)link->data)->steer_fds[1], &cancel, sizeof(cancel)) > 0;
	return count;
}
