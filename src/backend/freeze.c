#include "backend/freeze.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "backend/process.h"
#include "base/clock.h"
#include "base/io.h"

enum {
	FROZEN_RECHECK_US = 250000
};

bool box_is_frozen(const struct box *box)
{
	return box->clock_lag_us < 0;
}

int64_t box_now_us(const struct box *box)
{
	int64_t lag_us = box->clock_lag_us;
	return lag_us < 0 ? -lag_us : clock_now_us() - lag_us;
}

int64_t box_deadline_after_ms(const struct box *box, int64_t timeout_ms)
{
	return timeout_ms > 0 ? box_now_us(box) + timeout_ms * 1000 : NO_DEADLINE;
}

int64_t box_next_check_us(const struct box *box, int64_t deadline_us)
{
	int64_t lag_us = box->clock_lag_us;
	if (deadline_us == NO_DEADLINE)
		return NO_DEADLINE;
	return lag_us < 0 ? clock_now_us() + MAX(deadline_us + lag_us, FROZEN_RECHECK_US)
			  : deadline_us + lag_us;
}

int box_receive(const struct box *box, int fd, void *frame, size_t size, struct frame_fds *fds,
		int64_t timeout_ms)
{
	int64_t deadline_us = box_deadline_after_ms(box, timeout_ms);
	while (frame_receive_by(fd, frame, size, fds, box_next_check_us(box, deadline_us)) < 0)
		if (errno != ETIMEDOUT || box_now_us(box) >= deadline_us)
			return -1;
	return 0;
}

static bool await_frozen(int group_fd, int64_t deadline_us)
{
	cleanup_fd int events_fd = openat(group_fd, "cgroup.events", O_RDONLY | O_CLOEXEC);
	for (;;) {
		char text[128] = "";
		if (pread(events_fd, text, sizeof(text) - 1, 0) < 0)
			return false;
		if (strstr(text, "frozen 1"))
			return true;
		if (poll(&(struct pollfd){ events_fd, POLLPRI }, 1, deadline_poll_ms(deadline_us)) == 0)
			return false;
	}
}

int box_freeze(struct box *box, struct freeze_state *freeze, struct error *error)
{
	const struct backend_ops *ops = box_ops(box);
	*freeze = (struct freeze_state){ box, -1, ops->open_freezer ? ops->open_freezer(box) : -1 };
	box->clock_lag_us = -box_now_us(box);
	cleanup_fd int procs_fd = openat(freeze->group_fd, "cgroup.procs", O_WRONLY | O_CLOEXEC);
	if (procs_fd < 0 || write_text_at(freeze->group_fd, "cgroup.freeze", "1") < 0)
		close_fd(&freeze->group_fd);

	int64_t deadline_us = deadline_after_ms(GUEST_TIMEOUT_MS);
	freeze->channel_fd = box_request(box, (struct guest_request){ .op = GUEST_FREEZE },
					 &(struct frame_fds){ freeze->group_fd >= 0, { procs_fd } }, error);
	if (freeze->channel_fd >= 0 &&
	    frame_receive_by(freeze->channel_fd, &(char){ 0 }, 1, NULL, deadline_us) == 0 &&
	    (freeze->group_fd < 0 || await_frozen(freeze->group_fd, deadline_us)))
		return 0;
	box_thaw(freeze);
	return box_is_dead(box) ? fail(error, ERROR_UNAVAILABLE, "the sandbox has died")
				: fail(error, ERROR_BUSY, "the sandbox's processes did not stop in time");
}

void box_thaw(struct freeze_state *freeze)
{
	if (!freeze->box)
		return;
	if (freeze->group_fd >= 0)
		write_text_at(freeze->group_fd, "cgroup.freeze", "0");
	close_fd(&freeze->group_fd);
	close_fd(&freeze->channel_fd);
	int64_t stopped_us = box_now_us(freeze->box);
	freeze->box->clock_lag_us = clock_now_us() - stopped_us;
	*freeze = (struct freeze_state){ 0 };
}
