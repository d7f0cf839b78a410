#include "api/mcp/report.h"
#include "engine/live/contexts.h"

struct follower {
	struct tool_call *call;
	struct spill spill;
};

static int take_output(void *user, enum stream stream, const char *bytes, size_t size)
{
	struct follower *follower = user;
	spill_add(&follower->spill, stream, bytes, size);
	follower->call->on_output(follower->call->user, bytes, size);
	return 0;
}

static int run(struct tool_call *call, const char *context, report_layout *lay_out, struct error *error)
{
	cleanup_request struct run_request request = RUN_REQUEST_INIT;
	if (call_read_request(call, &request, error) < 0)
		return -1;
	if (!request.context)
		request.context = g_strdup(context);
	if (request.background)
		return call_start_job(call, &request, error);
	if (request.timeout_ms == TIMEOUT_DEFAULT && !request.task)
		request.timeout_ms = TOOL_TIMEOUT_MS;

	struct follower follower = { call, { .visit = &call->visit, .threshold_bytes = TOOL_OUTPUT_BYTES } };
	struct run_io io = { RUN_IO_INIT, .on_output = take_output, .user = &follower };
	io.hangup_fd = call->cancel_fd;
	cleanup_result struct run_result result = RUN_RESULT_INIT;
	int status = sandbox_run(call->visit.sandbox, &request, &io, &result, error);
	spill_finish(&follower.spill);
	if (status == 0 && result.notice)
		status = call_revisit(call, error);
	if (status == 0) {
		report_collect(call, &result, &follower.spill);
		g_autoptr(GString) printed = capture_render(&result.output[STREAM_STDOUT], CAPTURE_CAP_BYTES);
		call->printed = printed->str;
		lay_out(call);
		call->printed = NULL;
	}
	spill_clear(&follower.spill);
	return status;
}

int tool_run(struct tool_call *call, struct error *error)
{
	return run(call, NULL, report_as_blocks, error);
}

int tool_run_shell(struct tool_call *call, struct error *error)
{
	return run(call, NULL, report_as_transcript, error);
}

int tool_run_cell(struct tool_call *call, struct error *error)
{
	return run(call, DEFAULT_CONTEXT, report_as_json, error);
}

int tool_agent(struct tool_call *call, struct error *error)
{
	return run(call, NULL, report_as_steps, error);
}
