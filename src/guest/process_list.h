/* Listing, measuring and killing all of a box's processes, through /proc. */
#pragma once

#include "guest/guest.h"

/* Answers GUEST_LIST_PROCESSES. */
void process_list_send(struct guest *guest, const struct guest_request *request, struct frame_fds *fds);
/* Answers GUEST_USAGE. */
void process_list_send_usage(struct guest *guest, const struct guest_request *request, struct frame_fds *fds);

/* Kills every other process, and waits up to a second for the last to stop running. */
void kill_all_processes(void);
