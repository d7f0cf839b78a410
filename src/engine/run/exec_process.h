/* Running a request in a new process, as opposed to a cell in a live interpreter. */
#pragma once

#include "engine/run/run.h"

/*
 * Starts the process, relays its input and output until it exits, and reads its driver's report. The
 * executor's @user argument is unused.
 */
run_executor execute_process;
