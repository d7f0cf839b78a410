/* The tools that run code, a command or a task. They differ only in context and layout. */
#include "api/mcp/job_owners.h"
#include "api/mcp/layouts.h"
#include "api/mcp/report.h"
#include "api/mcp/tools.h"
#include "base/clock.h"
#include "sandbox/contexts/contexts.h"
#include "sandbox/processes/follow.h"
#include "sandbox/runs/runs.h"

enum {
	JOB_PAGE_BYTES = 256 << 10,
	STOP_ALLOWANCE_MS = 2000 /* for a run that meets its own timeout to be reported as such */
};

struct run_tool_state {
	struct tool_call *call;
	layout_writer *write_layout;
	struct spill spill;
};

static int record_output(void *user, enum stream stream, const char *bytes, size_t size)
{
	struct run_tool_state *state = user;
	spill_add(&state->spill, stream, bytes, size);
	state->call->on_output(state->call->user, bytes, size);
	return 0;
}

static int answer_with_result(struct run_tool_state *state, const struct run_result *result,
			      struct error *error)
{
	struct tool_call *call = state->call;
	spill_finish(&state->spill);
	if (result->notice && call_renew_use(call, error) < 0)
		return -1;
	report_collect(call, result, &state->spill);
	g_autoptr(GString) full_stdout = capture_render(&result->output[STREAM_STDOUT], CAPTURE_CAP_BYTES);
	call->full_stdout = full_stdout->str;
	state->write_layout(call);
	call->full_stdout = NULL;
	return 0;
}

static int run_to_end(struct run_tool_state *state, const struct run_request *request, struct error *error)
{
	struct run_io io = { RUN_IO_INIT, .on_output = record_output, .user = state };
	io.hangup_fd = state->call->cancel_fd;
	cleanup_result struct run_result result = RUN_RESULT_INIT;
	if (sandbox_run(state->call->use.sandbox, request, &io, &result, error) < 0)
		return -1;
	return answer_with_result(state, &result, error);
}

static int record_page(void *state, struct log_page *page, struct error *error G_GNUC_UNUSED)
{
	for (unsigned i = 0; i < page->chunks->len; i++) {
		const struct log_chunk *chunk = page->chunks->pdata[i];
		record_output(state, chunk->stream, chunk->bytes->str, chunk->bytes->len);
	}
	return 0;
}

/*
 * For a run that may outlast the time that a client waits. If it has not ended by then, it goes on as a job.
 */
static int run_as_job(struct run_tool_state *state, struct run_request *request, struct error *error)
{
	struct tool_call *call = state->call;
	int64_t deadline_us = deadline_after_ms(call->server->timeout_s * 1000LL + STOP_ALLOWANCE_MS);
	g_autoptr(background_t) job = background_start(
		&call->use, request, &(struct background_options){ .attached = true }, error);
	if (!job)
		return -1;
	struct follow_params params = {
		.page_bytes = JOB_PAGE_BYTES,
		.deadline_us = deadline_us,
		.sets_pace = true,
		.client_fd = call->cancel_fd,
		.send_page = record_page,
		.user = state,
	};
	int status = background_follow(job, &params, error);
	background_acknowledge(job, BACKGROUND_END);
	if (status == 0) {
		job_owners_claim(call, background_id(job));
		answer_line(&call->answer, "Not finished yet, so it goes on in the background.\nJob ID: %s",
			    background_id(job));
		return call_show_job(call, job, error);
	}
	background_remove(&call->use, job);
	if (status < 0)
		return -1;
	cleanup_result_copy struct run_result result = { 0 };
	background_copy_result(job, &result);
	return answer_with_result(state, &result, error);
}

static int run_tool(struct tool_call *call, const char *context, layout_writer *write_layout,
		    struct error *error)
{
	cleanup_request struct run_request request = RUN_REQUEST_INIT;
	if (call_read_request(call, &request, error) < 0)
		return -1;
	if (!request.context)
		request.context = g_strdup(context);
	if (request.background)
		return call_start_job(call, &request, error);

	/* A call that sets no timeout is answered before its client gives up. */
	bool must_answer = request.timeout_ms == TIMEOUT_DEFAULT && call->server->timeout_s;
	if (request.timeout_ms == TIMEOUT_DEFAULT && !request.task) {
		request.timeout_ms = call->server->timeout_s * 1000LL;
		request.timeout_counts_wait = true;
	}
	bool has_several_steps = request.task || request.install_missing || request.agent_fallback;
	struct run_tool_state state = { call,
					write_layout,
					{ .use = &call->use, .threshold_bytes = TOOL_OUTPUT_BYTES } };
	int status = must_answer && has_several_steps ? run_as_job(&state, &request, error)
						      : run_to_end(&state, &request, error);
	spill_clear(&state.spill);
	return status;
}

int tool_run(struct tool_call *call, struct error *error)
{
	return run_tool(call, NULL, layout_blocks, error);
}

int tool_run_shell(struct tool_call *call, struct error *error)
{
	return run_tool(call, NULL, layout_transcript, error);
}

int tool_run_cell(struct tool_call *call, struct error *error)
{
	return run_tool(call, DEFAULT_CONTEXT, layout_json, error);
}

int tool_agent(struct tool_call *call, struct error *error)
{
	return run_tool(call, NULL, layout_steps, error);
}
