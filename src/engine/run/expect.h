/* The `expect` field: files that must exist, and not be empty, after a run. */
#pragma once

#include "engine/run/run.h"

/* Lists those that are missing or empty, and makes a run that was otherwise fine OUTCOME_MISSING_OUTPUT. */
void expect_check(const struct run *run);

/* The hint for a result with missing files. If one of them is elsewhere in the sandbox, it says where. */
char *expect_hint(const struct run *run);
