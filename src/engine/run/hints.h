/* The `hint` of a result: what went wrong, and what the caller can do about it. */
#pragma once

#include "engine/run/run.h"

/*
 * Gives a finished run one sentence on what to do next, if it has none yet and there is something to say.
 * Also adds what the gateway has to report.
 */
void hints_add(const struct run *run, int64_t start_us);
