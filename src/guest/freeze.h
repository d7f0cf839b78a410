#pragma once

#include "guest/guest.h"

/* GUEST_FREEZE. It alone blocks: nothing is started, reaped or timed out until the host lets go. */
void freeze_until_released(struct guest *guest, const struct guest_request *request, struct frame_fds *fds);
