/* The steps of every run, in order. This is the place to start reading the folder. */
#pragma once

#include "engine/run/run.h"

/*
 * Writes the request's files and calls @execute. Recovers from a missing package (install.h) or a driver that
 * cannot start (driver_fallback.h). Then judges the limits and the expected files, chooses the hint, falls
 * back to the agent if the request asks for that, and lists the changed files.
 *
 * A failed run is a result, OUTCOME_UNAVAILABLE included; -1 is for a request that cannot be carried out.
 * Installing and the agent call this function again, through subtask.h.
 */
int run_perform(struct run *run, run_executor *execute, void *user, struct error *error);
