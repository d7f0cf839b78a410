/* What the model is told. Each returns a JSON string. */
#pragma once

#include "engine/run.h"

json_t *prompt_rules(const struct run *run);
json_t *prompt_task(const struct run *run);

/* Of a reply that had no step; and of one whose step ended as @step did. */
json_t *prompt_no_step(void);
json_t *prompt_outcome(const struct run_result *step, bool is_clean);
