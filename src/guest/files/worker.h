/*
 * A file worker is a child of the guest that carries out one file request, confined exactly as user code is.
 */
#pragma once

#include "base/frame.h"
#include "base/resource_limits.h"

/* Forks a worker, which reads its request from @channel_fd and answers there. Does not wait for it. */
void file_worker_start(const struct confinement *confinement, const struct frame_fds *cgroups,
		       int channel_fd);
