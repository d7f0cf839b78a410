#pragma once

#include "guest/guest.h"

/* Answers GUEST_LIST_PROCESSES. */
void census_send(struct guest *guest, const struct guest_request *request, struct frame_fds *fds);
void census_send_reading(struct guest *guest, const struct guest_request *request, struct frame_fds *fds);

/* Kills every other process, and waits up to a second for the last to stop running. */
void census_kill_all(void);
