/* What background threads and jobs print between cells. A thread reads it, so that they never block. */
#pragma once

#include "engine/run/relay.h"

struct backlog;

/* Borrows @output_fds, which must be non-blocking. Returns NULL on failure. */
struct backlog *backlog_new(const int output_fds[2], struct error *error);
void backlog_free(struct backlog *backlog);

/*
 * Leaves the descriptors to the calling thread, and passes the buffered output to @relay. The same thread
 * must call backlog_resume, since a mutex is held in between.
 */
void backlog_suspend(struct backlog *backlog, const struct relay *relay);
void backlog_resume(struct backlog *backlog);
