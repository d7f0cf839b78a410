/*
 * One run, attached to this process's streams and signals. `run`, `exec`, `shell` and `agent` differ only in
 * the request that they build.
 */
#pragma once

#include "cli/common/command.h"
#include "cli/common/setup.h"
#include "cli/local/output_saver.h"

#define EXIT_STATUS_HELP                                                                                        \
	"The exit status is the program's; 124 on a timeout; 128+N after signal N; 123 when an expected file\n" \
	"is missing; 125 when Sandlot itself failed.\n"

struct foreground {
	const struct options *options;
	void *user;            /* for the foreground_executor */
	json_t *server_result; /* the result as a server gave it, or NULL */
	const struct setup *setup;
	const struct run_request *request;
	struct output_saver saver;
	bool failed; /* output or files could not be written, as @error says */
	struct error error;
};

/* Carries the run out, here or on a server. */
typedef int foreground_executor(struct foreground *foreground, const struct run_request *request,
				const struct run_io *io, struct run_result *result, struct error *error);

/* Fills in @setup and @request from the options, and opens the --output folder. */
int foreground_prepare(struct foreground *foreground, struct setup *setup, struct run_request *request,
		       request_builder *build_request, struct error *error);

/* Carries out the run with @execute, and reports its result. Returns the exit status, or -1. */
int foreground_execute(struct foreground *foreground, struct run_request *request,
		       foreground_executor *execute, struct error *error);

/* Prepares and executes a run in a new sandbox on this machine. Returns the exit status, or -1. */
int run_in_foreground(const struct options *options, request_builder *build_request, struct error *error);
