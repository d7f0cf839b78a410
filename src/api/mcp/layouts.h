/* Wording a run's result for a model. There are several layouts, because existing prompts expect each. */
#pragma once

#include "api/mcp/call.h"

/* Each writes the answer's text from its structured content. */
typedef void layout_writer(struct tool_call *call);

/* STDERR: and STDOUT: blocks, then the summary. */
layout_writer layout_blocks;

/* Bare stdout and a [STDERR] block, then the summary. */
layout_writer layout_transcript;

layout_writer layout_json;

/* A line for each of the agent's steps, then the last one's blocks. */
layout_writer layout_steps;

/* From the exit code to the verification line. */
layout_writer layout_summary;
