/* Why a run failed: from its status, the kernel's counters and its driver's report, never from its output. */
#pragma once

#include "engine/model/result.h"

/* Takes in what an `error` event knows beyond its text. Code can forge that, so it never blames Sandlot. */
void cause_read_event(struct run_result *result, const json_t *event);

/* NULL if the run did not fail. */
const char *cause_name(const struct run_result *result);
