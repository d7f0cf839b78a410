/* Why a run failed: from its status, the kernel's counters and its driver's report, never from its output. */
#pragma once

#include "engine/model/result.h"

/*
 * Sets the result's cause and missing import from a driver's `error` event. Code can forge the event, so it
 * never yields CAUSE_INFRASTRUCTURE.
 */
void cause_read_event(struct run_result *result, const json_t *event);

/* The result's `cause`, or NULL if the run did not fail. */
const char *cause_name(const struct run_result *result);
