/* The commonest surprise: the code wants a file that lies beside the person, and not in the sandbox. */
#pragma once

#include "cli/common/setup.h"

/*
 * Returns the host's path of what @error_output says is missing, if the sandbox was not shown it; else NULL.
 * @script may be NULL. The code chooses @error_output, so the answer is for a person, and never for a result.
 */
char *missing_file_on_host(const struct setup *setup, const char *script, const char *error_output);
