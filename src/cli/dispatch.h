/*
 * Choosing and running the subcommand, for both programs. `sandlot` is static and has only the local
 * commands. When a command or an option needs more, it executes sandlot-http with the same arguments.
 */
#pragma once

#include "cli/common/command.h"
#include "engine/run/run.h"

/* What sandlot-http has and `sandlot` lacks. */
struct http_features {
	const struct command *const *commands; /* NULL-terminated; dispatch.c must name each too */
	/* Stands in for a command's `run` when it is given --sandbox. */
	int (*run_in_sandbox)(const struct options *options, request_builder *build_request,
			      struct error *error);
	run_executor *execute_task; /* the agent's loop */
};

/* Puts the standard descriptors and the signals in the state that all other code expects. Call it first. */
void cli_init_process(void);

/* Runs the command line, prints any error, and returns the exit status. @http is NULL in `sandlot`. */
int cli_dispatch(const struct http_features *http, int argc, char **argv);
