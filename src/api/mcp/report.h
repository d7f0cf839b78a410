/* A run's result, cut down and worded for a model. Three layouts, because existing prompts read them. */
#pragma once

#include "api/mcp/call.h"
#include "sandbox/files/spill.h"

/* Sets the answer's structured content, images, links and failure. @spill may be NULL. */
void report_collect(struct tool_call *call, const struct run_result *result, const struct spill *spill);
