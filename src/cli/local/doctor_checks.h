/* Trying each wall, limit and language for real, in sandboxes. */
#pragma once

#include "cli/common/setup.h"

/*
 * Returns an array of {group, name, status, detail, remedy}. *@can_run says whether code can run here at all.
 */
json_t *doctor_run_checks(struct setup *setup, bool *can_run);
