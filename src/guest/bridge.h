/*
 * gVisor lets no terminal out, and does not recognise one that is sent in. So a run there gets one of
 * gVisor's own, and a child of the guest copies between that and the host's.
 */
#pragma once

#include "base/frame.h"
#include "base/protocol.h"

struct bridge {
	pid_t pid; /* 0 if there is none, or once it has been reaped */
	int master_fd;
};

#define BRIDGE_NONE ((struct bridge){ .master_fd = -1 })

/* Puts the new terminal in place of the host's, in the descriptors of a GUEST_SPAWN. */
int bridge_start(struct bridge *bridge, struct window window, struct frame_fds *fds);

void bridge_resize(const struct bridge *bridge, struct window window, pid_t session);

/* Has it exit once it has passed on what was written so far. */
void bridge_finish(const struct bridge *bridge);

void bridge_clear(struct bridge *bridge);
