/* Turning the calling process into a job. The guest's children and warm workers share this. */
#pragma once

#include <stdnoreturn.h>

#include "base/frame.h"
#include "base/job.h"

/*
 * Saves the script, enters the directory, and takes the job's session and environment. Then @fds (stdout,
 * stderr, and stdin and the driver's socket if the job has them) replace every descriptor but @kept_fd, whose
 * new number is returned. On failure, returns -1 with @kept_fd still open.
 */
int become_job(const struct job *job, const int *fds, int fd_count, int kept_fd, struct error *error);

/* Executes the job's program, or says why not and exits 126 or 127, as a shell does. */
noreturn void become_program(const struct job *job);
