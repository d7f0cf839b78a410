/* A shell's exit code hides the failure of any stage of a pipeline but the last, as in `pytest | tail`. */
#pragma once

#include "engine/run/run.h"

/* Sets the result's `failed_stages` from what the shell reported, and names them in the hint. */
void pipeline_judge(struct run *run);
