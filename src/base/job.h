/*
 * A job is a process to start. It travels in a memory file, so neither its script nor its arguments have a
 * size limit.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct job {
	uint32_t tag;
	char **argv; /* NULL-terminated, like @env */
	char **env;
	const char *cwd;
	const char *script_name; /* saved in the run's code folder; "" for none */
	const char *script;
	size_t script_size;
	bool has_stdin;
	bool has_driver_socket; /* which becomes descriptor 3 */
	bool on_terminal;
};

/*
 * The start of a job's file. After it come the directory, the script's name, the arguments and the
 * environment as strings, then the script.
 */
struct job_header {
	uint32_t tag;
	uint32_t argument_count;
	uint32_t variable_count;
	bool has_stdin;
	bool has_driver_socket;
	bool on_terminal;
};

/* Returns a memory file that the caller owns, or -1. */
int job_encode(const struct job *job, struct error *error);

/* For a process about to become the job: what this allocates is never freed. */
int job_decode(int job_fd, struct job *job, struct error *error);
