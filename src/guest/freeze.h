/* Freezing a box's processes, for a pause or a snapshot. */
#pragma once

#include "guest/guest.h"

/*
 * Handles GUEST_FREEZE. It is the only handler that blocks: nothing is started, reaped or timed out until the
 * host closes the channel.
 */
void freeze_until_released(struct guest *guest, const struct guest_request *request, struct frame_fds *fds);
