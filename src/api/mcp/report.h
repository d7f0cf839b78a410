/* A run's result, cut down and worded for a model. Three layouts, because existing prompts read them. */
#pragma once

#include "api/mcp/tools.h"
#include "sandbox/files/spill.h"

/* Sets the answer's structured content, images, links and failure. @spill may be NULL. */
void report_collect(struct tool_call *call, const struct run_result *result, const struct spill *spill);

/* Each writes the answer's text from its structured content. */
typedef void report_layout(struct tool_call *call);

/* STDERR: and STDOUT: blocks, then the summary. */
report_layout report_as_blocks;

/* Bare stdout and a [STDERR] block, then the summary. */
report_layout report_as_transcript;

report_layout report_as_json;

/* A line for each of the agent's steps, then the last one's blocks. */
report_layout report_as_steps;

/* From the exit code to the verification line. */
report_layout report_summary;
