/* Handing work to the agent, which the static program does not have: a `task`, or a run that has failed. */
#pragma once

#include "engine/run/run.h"

/* With no model configured, it fails and says how to configure one. It takes no @user. */
run_executor agent_run_task;

/* `agent_fallback`, for a run that has been judged. Its result stands unless the agent succeeds. */
void agent_fall_back(struct run *run);

/* Appends how a run ended, for a model to read. */
void agent_describe_result(GString *text, const struct run_result *result);
