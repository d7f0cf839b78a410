/*
 * Which limit a run met, from the kernel's and the launcher's counters; and whether the host's disk is to
 * blame.
 */
#pragma once

#include "engine/run/run.h"

/* Sets the result's `limit`, and corrects its outcome. @before has the box's totals from the run's start. */
void breaches_judge(const struct run *run, const struct breaches *before);
