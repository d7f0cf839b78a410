/* What a subcommand is. The commands.h of each later folder declares the ones that it defines. */
#pragma once

#include "cli/common/options.h"

/* Sandlot's own exit statuses. Any other is the program's. */
enum {
	EXIT_MISSING_OUTPUT = 123,
	EXIT_TIMEOUT = 124,
	EXIT_SANDLOT_FAILED = 125,
	EXIT_BY_SIGNAL = 128
};

struct run_request;
struct setup;

/* Fills in what a command is to run, from its options and operands. */
typedef int request_builder(struct run_request *request, const struct options *options,
			    const struct setup *setup, struct error *error);

struct command {
	const char *name;
	enum option_scope scope;
	const char *summary; /* for `sandlot --help`; dispatch.c has those of sandlot-http */
	const char *help;    /* shown above the options */
	/* Returns the exit status; or -1, for the error to be printed. */
	int (*run)(const struct options *options, struct error *error);
	request_builder *build_request; /* NULL unless the command takes --sandbox */
};
