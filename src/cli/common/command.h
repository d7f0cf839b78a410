#pragma once

#include <stdnoreturn.h>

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
typedef int request_describer(struct run_request *request, const struct options *options,
			      const struct setup *setup, struct error *error);

struct command {
	const char *name;
	enum option_scope scope;
	const char *summary;
	const char *help; /* shown above the options */
	/* Returns the exit status; or -1, for the error to be printed. */
	int (*run)(const struct options *options, struct error *error);
	request_describer *describe; /* of those that take --sandbox */
};

/* UTF-8 with its control characters escaped. The caller frees it. */
char *printable(const char *text);

/* Prints "sandlot: MESSAGE" on stderr. A message may quote a sandbox, so control characters are escaped. */
void say(const char *format, ...) printf_like(1);

/* As if @signal had not been handled, so that a calling shell knows to stop too. */
noreturn void die_by(int signal);

/* Writes to stdout. If its reader has gone, dies quietly, as any Unix tool does. */
int print_bytes(const char *bytes, size_t size, struct error *error);

/* The same for stderr, where any other failure has nowhere to be told. */
void print_error_bytes(const char *bytes, size_t size);
