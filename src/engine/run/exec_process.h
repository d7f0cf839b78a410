#pragma once

#include "engine/run/run.h"

/* The executor that gives a run a process of its own. It takes no @user. */
run_executor execute_process;
