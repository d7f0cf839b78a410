/*
 * Starting and stopping the gateway's process. The gateway runs the host's pip, npm and apt while sandboxes
 * run, so it must take no program and no setting from an exposed path: one in a host folder that sandboxes
 * can write to. The caller does the locking.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct gateway_process {
	int fd; /* our end of the gateway's standard input, or -1 */
	pid_t pid;
	char **env;   /* the gateway's environment; NULL to inherit ours */
	bool exposed; /* sandboxes can replace the program, so it starts before them and never again */
};

/*
 * The path of sandlot-http, beside this program, for the caller to free. NULL, with errno set, without /proc.
 */
char *http_program_path(void);

/* Call before any sandbox runs code. @mounts is of struct host_mount. */
void gateway_process_init(struct gateway_process *process, const GArray *mounts);
void gateway_process_clear(struct gateway_process *process);

/* Starts a gateway, after killing the previous one if there was one. */
int gateway_process_start(struct gateway_process *process, struct error *error);
