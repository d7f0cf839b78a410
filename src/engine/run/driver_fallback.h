/* Doing without a driver that could not start: the code is saved as a file, and the shell runs that. */
#pragma once

#include "engine/run/run.h"

/* For a run with a @failed_driver. It records that attempt, and makes the next. It takes no @user. */
run_executor execute_without_driver;
