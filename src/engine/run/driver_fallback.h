/*
 * Recovery from a driver that could not start: the code is saved as a file, and run by the language's
 * plain_command.
 */
#pragma once

#include "engine/run/run.h"

/*
 * For a run whose @failed_driver is set. Records the failed attempt, and runs the code again. The executor's
 * @user argument is unused.
 */
run_executor execute_without_driver;
