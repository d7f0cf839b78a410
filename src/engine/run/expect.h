/* The files that a request expects. */
#pragma once

#include "engine/run/run.h"

/* Lists those that are missing or empty, and makes a run that was otherwise fine OUTCOME_MISSING_OUTPUT. */
void expect_check(const struct run *run);

/* For a result with missing files. It says where the sandbox has one of them instead, if it does. */
char *expect_hint(const struct run *run);
