/*
 * A run is a main process, the tag that it and its descendants bear, a deadline, and a channel to the host.
 */
#pragma once

#include "guest/guest.h"

/* The handlers of GUEST_SPAWN and GUEST_WATCH. */
void runs_spawn(struct guest *guest, const struct guest_request *request, struct frame_fds *fds);
void runs_watch(struct guest *guest, const struct guest_request *request, struct frame_fds *fds);

/* Collects every child that has ended, and tells the host of those that were main processes. */
void runs_reap(struct guest *guest);

/* Kills the runs that are overdue, and returns the next deadline. */
int64_t runs_enforce_deadlines(struct guest *guest);

/* Makes every deadline later by @delay_us. */
void runs_postpone(struct guest *guest, int64_t delay_us);
