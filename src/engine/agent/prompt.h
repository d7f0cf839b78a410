/* What the model is told. */
#pragma once

#include "engine/agent/reply.h"
#include "engine/run/run.h"

/* Each returns a JSON string. */
json_t *prompt_rules(const struct run *run);
json_t *prompt_task(const struct run *run);

/* What the model has to do about its latest reply. */
enum demand {
	DEMAND_MORE_WORK,
	DEMAND_NEXT_STEP_OR_VERDICT,
	DEMAND_CONFIRMATION /* of a verdict that it gave before it could see a step's stderr */
};

/* Each adds to the answer to @reply: how its step @index ended; and, last, what is to happen now. */
void prompt_add_step(GString *answer, const struct reply *reply, unsigned index,
		     const struct run_result *result);
void prompt_add_demand(GString *answer, const struct reply *reply, unsigned steps_run, enum demand demand);
