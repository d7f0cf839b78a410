/* One run, attached to our own streams and signals. `run`, `exec` and `shell` differ only in the request. */
#pragma once

#include "cli/configure.h"

#define EXIT_STATUS_HELP                                                                                        \
	"The exit status is the program's; 124 on a timeout; 128+N after signal N; 123 when an expected file\n" \
	"is missing; 125 when Sandlot itself failed.\n"

typedef int request_describer(struct run_request *request, const struct options *options,
			      const struct setup *setup, struct error *error);

/* Returns the exit status, or -1. */
int run_in_foreground(const struct options *options, request_describer *describe, struct error *error);
