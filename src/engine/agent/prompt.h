/* The messages to the model: its rules, its task, and the feedback on each reply. */
#pragma once

#include "engine/agent/reply.h"
#include "engine/run/run.h"

/* Each returns a JSON string. */
json_t *prompt_rules(const struct run *run);
json_t *prompt_task(const struct run *run);

/* What the model has to do about its latest reply. */
enum follow_up {
	FOLLOW_UP_MORE_WORK,
	FOLLOW_UP_NEXT_STEP_OR_VERDICT,
	FOLLOW_UP_CONFIRMATION /* of a verdict that it gave before it could see a step's stderr */
};

/* These build the feedback on @reply: first how each step ended, then what the model is to do next. */
void prompt_add_step(GString *feedback, const struct reply *reply, unsigned index,
		     const struct run_result *result);
void prompt_add_follow_up(GString *feedback, const struct reply *reply, unsigned steps_run,
			  enum follow_up follow_up);
