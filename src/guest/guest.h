/*
 * The guest is a sandbox's PID 1. It starts processes, reaps them, ends runs at their deadlines, and works on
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

/* What an epoll event points at. It is the first member of whatever embeds it. */
struct event_source {
	void (*ready)(struct guest *guest, struct event_source *source);
	int fd;
};

int event_source_add(struct guest *guest, struct event_source *source);

/* Also closes the source's descriptor. */
void event_source_close(struct guest *guest, struct event_source *source);
