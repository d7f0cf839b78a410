#include "engine/run/pipeline.h"

#include <signal.h>

enum {
	MAX_FAILED_STAGES = 16,
	EXIT_BROKEN_PIPE = 128 + SIGPIPE /* a later stage had read enough, as `head` does */
};

void pipeline_judge(struct run *run)
{
	struct run_result *result = run->result;
	size_t count = json_array_size(result->pipeline);
	/*
	 * If the last stage failed and the shell did not, the pipeline was a condition that came out false.
	 */
	if (count < 2 ||
	    (json_integer_value(json_array_get(result->pipeline, count - 1)) && result->exit_code == 0))
		return;
	result->failed_stages = json_array();
	for (size_t stage = 1; stage < count && json_array_size(result->failed_stages) < MAX_FAILED_STAGES;
	     stage++) {
		int code = (uint8_t)json_integer_value(json_array_get(result->pipeline, stage - 1));
		if (code == 0 || code == EXIT_BROKEN_PIPE)
			continue;
		json_array_append_new(result->failed_stages,
				      json_pack("{sI si}", "stage", (json_int_t)stage, "exit_code", code));
		run_add_hint(run, "Stage %zu of %zu in the last pipeline failed with exit code %d.", stage,
			     count, code);
	}
}
