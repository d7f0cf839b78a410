/*
 * A terminal bridge, for gVisor, which can neither send one of its terminals to the host nor recognise one
 * that is sent in. So a run there gets a terminal of gVisor's own, and a child of the guest, the bridge,
 * copies between that and the host's.
 */
#pragma once

#include "base/frame.h"
#include "base/protocol.h"

struct bridge {
	pid_t pid; /* 0 if there is none, or once it has been reaped */
	int master_fd;
};

#define BRIDGE_NONE ((struct bridge){ .master_fd = -1 })

/*
 * Starts a bridge, and puts its new terminal in place of the host's among @fds, the descriptors of a
 * GUEST_SPAWN.
 */
int bridge_start(struct bridge *bridge, struct window window, struct frame_fds *fds);

void bridge_resize(const struct bridge *bridge, struct window window, pid_t session);

/* Makes the bridge exit once it has passed on the output written so far. */
void bridge_finish(const struct bridge *bridge);

void bridge_clear(struct bridge *bridge);
