/*
 * Explaining the commonest surprise: the code wants a file that is on the host, but not shared with the
 * sandbox.
 */
#pragma once

#include "cli/common/setup.h"

/*
 * If @error_output says that a file is missing, and the host has that file outside every mount, returns its
 * path; else NULL. @script may be NULL. The code controls @error_output, so show the answer only to the user,
 * and never put it in a result.
 */
char *missing_file_on_host(const struct setup *setup, const char *script, const char *error_output);
