/* A run's result, cut down to what a model can take in. layouts.h then puts it into words. */
#pragma once

#include "api/mcp/call.h"
#include "sandbox/files/spill.h"

/* Sets the answer's structured content, images, links and failure. @spill may be NULL. */
void report_collect(struct tool_call *call, const struct run_result *result, const struct spill *spill);
