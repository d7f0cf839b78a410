/*
 * Calling the agent, for a `task` or after a failed run. Only sandlot-http links the agent, so the call goes
 * through a pointer in `struct model`.
 */
#pragma once

#include "engine/run/run.h"

/*
 * Runs a request's `task`. With no model configured, it fails and says how to configure one. The executor's
 * @user argument is unused.
 */
run_executor agent_run_task;

/*
 * Carries out `agent_fallback` on a run that has been judged: if the run failed, the agent tries to do its
 * work. The run's result stands unless the agent succeeds.
 */
void agent_fall_back(struct run *run);

/* Appends how a run ended, for a model to read. */
void agent_describe_result(GString *text, const struct run_result *result);
