/* Wording a run's result for a model. There are several layouts, because existing prompts expect each. */
#pragma once

#include "api/mcp/call.h"

/* Writes the answer's text from its structured content, which report_collect has set. */
typedef void layout_writer(struct tool_call *call);

/* STDERR: and STDOUT: blocks, then the summary. */
layout_writer layout_blocks;

/* Bare stdout and a [STDERR] block, then the summary. */
layout_writer layout_transcript;

/* One JSON object with the streams and the summary. */
layout_writer layout_json;

/* A line for each of the agent's steps, then the last one's blocks. */
layout_writer layout_steps;

/* The summary alone: the lines from the exit code to the verification. */
layout_writer layout_summary;
