/*
 * Freezing a box, and its clock, which stands still meanwhile. Whoever waits for something in a box sets the
 * deadline by that clock, so that a pause uses up no timeout.
 */
#pragma once

#include "backend/backend.h"
#include "base/frame.h"

/* Zeroed while the box is not frozen. One thread at a time may freeze or thaw a box. */
struct freeze_state {
	struct box *box;
	int channel_fd;
	int group_fd; /* the cgroup that is frozen; or -1 */
};

/* Returns once no process in the box can run. Requests to its guest wait until it is thawed. */
int box_freeze(struct box *box, struct freeze_state *freeze, struct error *error);

/* Accepts a zeroed @freeze, and a box that has ended. */
void box_thaw(struct freeze_state *freeze);

/* Any thread may call the rest. */
bool box_is_frozen(const struct box *box);

/* Like clock_now_us, deadline_after_ms and frame_receive_by, but by the box's clock. */
int64_t box_now_us(const struct box *box);
int64_t box_deadline_after_ms(const struct box *box, int64_t timeout_ms);
int box_receive(const struct box *box, int fd, void *frame, size_t size, struct frame_fds *fds,
		int64_t timeout_ms);

/*
 * Converts a deadline by the box's clock to a time by the host's at which to check it again. The box may be
 * frozen meanwhile, so the deadline need not have passed by then.
 */
int64_t box_next_check_us(const struct box *box, int64_t deadline_us);
