/*
 * A subtask is a run that Sandlot makes in the course of other work: installing a package, an agent's step,
 * fetching a URL. It gets a new process, and is judged like any run.
 */
#pragma once

#include "engine/run/run.h"

enum subtask_output {
	SUBTASK_SILENT,   /* the output goes only to the subtask's result */
	SUBTASK_STREAMED, /* and also to the caller's on_output */
};

/*
 * @caller_io is that of the work which the subtask is part of, so whatever would cancel that work cancels the
 * subtask. The subtask reads none of the caller's input, sends it no events, and lists no changed files.
 * @result must be freshly initialised. Returns as run_perform does.
 */
int subtask_perform(const struct box_view *view, const struct run_request *request,
		    const struct run_io *caller_io, enum subtask_output output, struct run_result *result,
		    struct error *error);
