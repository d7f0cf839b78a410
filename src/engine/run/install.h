/* `install_missing`: installing the package whose import ended a run, and running the code once more. */
#pragma once

#include "engine/run/run.h"

/* Runs the code with @execute. Where nothing could be installed, the first result stands, with a hint. */
int execute_installing(struct run *run, run_executor *execute, void *user, struct error *error);
