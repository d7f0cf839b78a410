/*
 * The guest is a box's PID 1. It starts processes, reaps them, ends runs at their deadlines, and works on
 * files. It is static and single-threaded, and never blocks: whatever might is done by a child.
 */
#pragma once

#include "base/frame.h"
#include "base/protocol.h"

struct guest {
	int epoll_fd;
	struct confinement confinement;
	struct frame_fds cgroups;
	struct run *runs;
};

/*
 * A descriptor that the guest's loop waits on. An epoll event points at it, so it is the first member of any
 * struct that embeds it.
 */
struct event_source {
	void (*ready)(struct guest *guest, struct event_source *source);
	int fd;
};

int event_source_add(struct guest *guest, struct event_source *source);

/* Removes @source from the loop, and closes its descriptor. */
void event_source_close(struct guest *guest, struct event_source *source);
