/*
 * The agent: a bounded loop in which a model writes a step and the sandbox runs it. docs/agent.md has the
 * rules.
 */
#pragma once

#include "engine/run/run.h"

/*
 * Carries out a request's `task`, and judges the result. The executor's @user argument is unused. Only
 * sandlot-http links the agent.
 */
run_executor execute_task;
