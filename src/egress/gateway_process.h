/*
 * The gateway's process. It runs the host's own tools while sandboxes run, so it must take no program and no
 * setting from a host folder that they can write to. The caller does the locking.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct gateway_process {
	int fd; /* its socket, or -1 */
	pid_t pid;
	char **env;   /* NULL for our own */
	bool exposed; /* sandboxes can replace its program, so it was started before them and only then */
};

/* That of sandlot-http, beside this program. NULL, with errno set, if /proc is not there. */
char *http_program_path(void);

/* Call before any sandbox runs code. @mounts is of struct host_mount. */
void gateway_process_init(struct gateway_process *process, const GArray *mounts);
void gateway_process_clear(struct gateway_process *process);

/* Ends the one that was started before, if any. */
int gateway_process_start(struct gateway_process *process, struct error *error);
