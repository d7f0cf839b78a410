/* Wording a run's result for a model. There are several layouts, because existing prompts expect each. */
#pragma once

#include "api/mcp/call.h"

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
