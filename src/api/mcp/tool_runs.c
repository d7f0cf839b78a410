#include "api/mcp/job_owners.h"
#include "api/mcp/layouts.h"
#include "api/mcp/report.h"
#include "api/mcp/tools.h"
#include "base/clock.h"
#include "sandbox/contexts/contexts.h"
#include "sandbox/runs/runs.h"

enum {
	JOB_PAGE_BYTES = 256 << 10,
	STOP_ALLOWANCE_MS = 2000 /* for a run that meets its own timeout to be reported as such */
};

struct follower {
	struct tool_call *call;
	report_layout *lay_out;
	struct spill spill;
};

static int take_output(void *user, enum stream stream, const char *bytes, size_t size)
{
	struct follower *follower = user;
	spill_add(&follower->spill, stream, bytes, size);
	follower->call->on_output(follower->call->user, bytes, size);
	return 0;
}

static int report(struct follower *follower, const struct run_result *result, struct error *error)
{
	struct tool_call *call = follower->call;
	spill_finish(&follower->spill);
	if (result->notice && call_revisit(call, error) < 0)
		return -1;
	report_collect(call, result, &follower->spill);
	g_autoptr(GString) printed = capture_render(&result->output[STREAM_STDOUT], CAPTURE_CAP_BYTES);
	call->printed = printed->str;
	follower->lay_out(call);
	call->printed = NULL;
	return 0;
}

static int run_to_end(struct follower *follower, const struct run_request *request, struct error *error)
{
	struct run_io io = { RUN_IO_INIT, .on_output = take_output, .user = follower };
	io.hangup_fd = follower->call->cancel_fd;
	cleanup_result struct run_result result = RUN_RESULT_INIT;
	if (sandbox_run(follower->call->use.sandbox, request, &io, &result, error) < 0)
		return -1;
	return report(follower, &result, error);
}

/* Returns 1 once the job has ended and all its output is taken, 0 at the deadline, or -1. */
static int follow_job(struct follower *follower, struct background *job, int64_t deadline_us,
		      struct error *error)
{
	for (uint64_t offset = 0; clock_now_us() < deadline_us;) {
		cleanup_log_page struct log_page page = { 0 };
		if (background_wait(job, offset, follower->call->cancel_fd, deadline_us, error) < 0 ||
		    background_read(job, offset, JOB_PAGE_BYTES, &page, error) < 0)
			return -1;
		for (unsigned i = 0; i < page.chunks->len; i++) {
			const struct log_chunk *chunk = page.chunks->pdata[i];
			take_output(follower, chunk->stream, chunk->bytes->str, chunk->bytes->len);
		}
		if (page.last)
			return 1;
		offset = page.next_offset;
		background_acknowledge(job, offset);
	}
	return 0;
}

/* For work that is allowed more time than a client waits. If it is not over by then, it goes on as a job. */
static int run_as_job(struct follower *follower, struct run_request *request, struct error *error)
{
	struct tool_call *call = follower->call;
	int64_t deadline_us = deadline_after_ms(call->server->timeout_s * 1000LL + STOP_ALLOWANCE_MS);
	g_autoptr(background_t) job = background_start(
		&call->use, request, &(struct background_options){ .attached = true }, error);
	if (!job)
		return -1;
	int status = follow_job(follower, job, deadline_us, error);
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
	return report(follower, &result, error);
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

	/* A call that sets no timeout is answered before its client gives up. */
	bool must_answer = request.timeout_ms == TIMEOUT_DEFAULT && call->server->timeout_s;
	if (request.timeout_ms == TIMEOUT_DEFAULT && !request.task) {
		request.timeout_ms = call->server->timeout_s * 1000LL;
		request.timeout_counts_wait = true;
	}
	bool has_several_steps = request.task || request.install_missing || request.agent_fallback;
	struct follower follower = { call,
				     lay_out,
				     { .use = &call->use, .threshold_bytes = TOOL_OUTPUT_BYTES } };
	int status = must_answer && has_several_steps ? run_as_job(&follower, &request, error)
						      : run_to_end(&follower, &request, error);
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
