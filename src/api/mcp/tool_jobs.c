/* The tools for jobs, which is what the MCP door calls background processes. */
#include <inttypes.h>
#include <signal.h>

#include "api/mcp/job_owners.h"
#include "api/mcp/layouts.h"
#include "api/mcp/report.h"
#include "api/mcp/tools.h"
#include "base/clock.h"
#include "sandbox/services/services.h"

enum {
	INTERRUPT_GRACE_MS = 2000,
	KILL_GRACE_MS = 10000,
	MAX_WAIT_S = 86400
};

int call_start_job(struct tool_call *call, struct run_request *request, struct error *error)
{
	g_autoptr(background_t) job = background_start(&call->use, request, NULL, error);
	if (!job)
		return -1;
	job_owners_claim(call, background_id(job));
	call->answer.structured = json_pack("{ss}", "job_id", background_id(job));
	answer_line(&call->answer, "Started in the background.\nJob ID: %s", background_id(job));
	return 0;
}

static json_t *show_page(struct answer *answer, const struct log_page *page)
{
	g_autoptr(GString) all = g_string_new(NULL);
	int stream = -1;
	for (unsigned i = 0; i < page->chunks->len; i++) {
		const struct log_chunk *chunk = page->chunks->pdata[i];
		if (stream != (int)chunk->stream)
			answer_line(answer, "%s:\n", chunk->stream == STREAM_STDOUT ? "STDOUT" : "STDERR");
		stream = (int)chunk->stream;
		g_string_append_len(answer->text, chunk->bytes->str, (gssize)chunk->bytes->len);
		g_string_append_len(all, chunk->bytes->str, (gssize)chunk->bytes->len);
	}
	return text_to_json(all->str, all->len);
}

/* Where the latest page of output begins: never inside a character. */
static uint64_t find_tail(struct background *job, uint64_t end)
{
	uint64_t offset = end - MIN(end, TOOL_OUTPUT_BYTES);
	struct error error;
	cleanup_log_page struct log_page page = { 0 };
	if (offset == 0 || background_read(job, offset, 0, &page, &error) < 0 || page.chunks->len == 0)
		return offset;
	const struct log_chunk *first = page.chunks->pdata[0];
	for (const char *byte = first->bytes->str; (*byte & 0xc0) == 0x80; byte++)
		offset++;
	return offset;
}

int call_show_job(struct tool_call *call, struct background *job, struct error *error)
{
	/* Read before the log: if the job has ended by now, all its output is there. */
	const struct run_result *result = background_result(job);
	g_autoptr(json_t) description = background_to_json(job, false);
	uint64_t end = (uint64_t)field_number(description, "next_offset");
	uint64_t offset = (uint64_t)call_number(call, "offset", (double)find_tail(job, end));
	cleanup_log_page struct log_page page = { 0 };
	if (background_read(job, offset, TOOL_OUTPUT_BYTES, &page, error) < 0)
		return -1;

	struct answer *answer = &call->answer;
	json_t *output = show_page(answer, &page);
	const char *state = result ? "ended" : field_text(description, "state");
	answer_line(answer, "Job %s: %s. Output from offset %" PRIu64 " to %" PRIu64 " of %" PRIu64 ".",
		    background_id(job), state, offset + page.dropped_bytes, page.next_offset,
		    MAX(end, page.next_offset));
	if (result) {
		cleanup_result_copy struct run_result copy = { 0 };
		background_copy_result(job, &copy);
		report_collect(call, &copy, NULL);
		layout_summary(call);
	} else {
		answer->structured = json_object();
	}
	json_object_update_new(answer->structured,
			       json_pack("{ss sb so sI}", "job_id", background_id(job), "running", !result,
					 "output", output, "next_offset", (json_int_t)page.next_offset));
	return 0;
}

static int wait_for_end(const struct tool_call *call, struct background *job, int64_t timeout_ms,
			struct error *error)
{
	return background_wait(job, BACKGROUND_END, call->cancel_fd, clock_now_us() + timeout_ms * 1000,
			       error);
}

int tool_job_logs(struct tool_call *call, struct error *error)
{
	g_autoptr(background_t) job = background_find(&call->use, call_string(call, "job_id"), error);
	double wait_s = MIN(call_number(call, "wait", 0), MAX_WAIT_S);
	if (!job || wait_for_end(call, job, (int64_t)(wait_s * 1000), error) < 0)
		return -1;
	return call_show_job(call, job, error);
}

/* A service whose process is merely ended would be started again. */
static int stop_service_of(const struct sandbox_use *use, const struct background *job, struct error *error)
{
	g_autoptr(json_t) services = services_list(use);
	size_t index;
	json_t *service;
	json_array_foreach(services, index, service)
		if (g_str_equal(field_text(service, "process"), background_id(job)))
			return service_stop(use, field_text(service, "id"), error);
	return 0;
}

int tool_job_interrupt(struct tool_call *call, struct error *error)
{
	g_autoptr(background_t) job = background_find(&call->use, call_string(call, "job_id"), error);
	if (!job || stop_service_of(&call->use, job, error) < 0)
		return -1;
	if (background_signal(job, SIGINT, error) < 0 ||
	    wait_for_end(call, job, INTERRUPT_GRACE_MS, error) <= 0)
		background_cancel(job);
	if (wait_for_end(call, job, KILL_GRACE_MS, error) < 0 || call_show_job(call, job, error) < 0)
		return -1;
	call->answer.failed = false;
	return 0;
}
