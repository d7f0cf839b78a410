/* What the command line itself prints, and dying by a signal. */
#pragma once

#include <stddef.h>
#include <stdnoreturn.h>

#include "base/error.h"

/* Returns @text as valid UTF-8 with its control characters escaped. The caller frees it. */
char *printable(const char *text);

/* Prints "sandlot: MESSAGE" on stderr. A message may quote a sandbox, so control characters are escaped. */
void say(const char *format, ...) printf_like(1);

/* Dies as if @signal had not been handled, so that a calling shell knows to stop too. */
noreturn void die_by(int signal);

/* Writes to stdout. If its reader has gone, dies quietly, as any Unix tool does. */
int print_bytes(const char *bytes, size_t size, struct error *error);

/* As print_bytes, to stderr. Any other failure is ignored, since there is nowhere to report it. */
void print_error_bytes(const char *bytes, size_t size);
