/* The routes for runs and agent tasks, in a one-shot sandbox or a long-lived one. */
#include "sandbox/runs/runs.h"
#include "api/rest/processes.h"
#include "api/rest/routes.h"
#include "api/rest/run_stream.h"
#include "base/cleanup.h"

/* A run in the foreground. A client that leaves cancels it. */
struct foreground_call {
	struct run_io io;
	struct run_stream stream;
	struct run_result result;
};

static void foreground_call_init(struct foreground_call *run, struct http_call *call,
				 const struct run_request *request)
{
	*run = (struct foreground_call){ .io = { RUN_IO_INIT }, .result = RUN_RESULT_INIT };
	run->io.hangup_fd = http_hangup_fd(call);
	if (request->stream)
		run_stream_attach(&run->stream, call, &run->io);
}

/* Replies, and clears @run. */
static int foreground_call_finish(struct foreground_call *run, struct http_call *call, int status,
				  struct error *error)
{
	if (run->stream.call)
		status = run_stream_finish(&run->stream, status < 0 ? NULL : &run->result, error);
	else if (status == 0)
		status = http_reply_json(call, 200, run_result_to_json(&run->result), error);
	run_stream_clear(&run->stream);
	run_result_clear(&run->result);
	return status;
}

static int read_request(struct http_call *call, const struct field_set *sets, size_t set_count,
			struct error *error)
{
	if (rest_allow_query(call, error) < 0)
		return -1;
	g_autoptr(json_t) body = http_body_json(call, REQUEST_MAX_BYTES, error);
	return body ? fields_read(body, sets, set_count, error) : -1;
}

static int require_task(const struct run_request *request, struct error *error)
{
	return request->task ? 0 : fail(error, ERROR_INVALID, "`task` is required");
}

static int run_once(struct http_call *call, bool is_for_agent, struct error *error)
{
	struct registry *registry = api_of(call)->registry;
	cleanup_request struct run_request request = RUN_REQUEST_INIT;
	request.door = rest_door_of(call);
	cleanup_spec struct sandbox_spec spec = registry_default_spec(registry);
	/*
	 * The request and the spec both have `language` and `env`, and the request gets them. In a sandbox
	 * that has only one run, that makes no difference.
	 */
	struct field_set sets[] = { { run_request_fields, &request }, { sandbox_spec_fields, &spec } };
	if (read_request(call, sets, LENGTH(sets), error) < 0 ||
	    (is_for_agent && require_task(&request, error) < 0))
		return -1;

	struct foreground_call run;
	foreground_call_init(&run, call, &request);
	int status =
		registry_run_once(registry, api_tenant(call), &spec, &request, &run.io, &run.result, error);
	return foreground_call_finish(&run, call, status, error);
}

static int run_in_sandbox(struct http_call *call, bool is_for_agent, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = rest_sandbox(call, error);
	cleanup_request struct run_request request = RUN_REQUEST_INIT;
	request.door = rest_door_of(call);
	struct field_set sets[] = { { run_request_fields, &request } };
	if (!sandbox || read_request(call, sets, LENGTH(sets), error) < 0 ||
	    (is_for_agent && require_task(&request, error) < 0))
		return -1;
	if (request.background)
		return rest_start_process(call, &request, NULL, error);

	struct foreground_call run;
	foreground_call_init(&run, call, &request);
	return foreground_call_finish(&run, call, sandbox_run(sandbox, &request, &run.io, &run.result, error),
				      error);
}

int route_run_once(struct http_call *call, struct error *error)
{
	return run_once(call, false, error);
}

int route_run(struct http_call *call, struct error *error)
{
	return run_in_sandbox(call, false, error);
}

int route_agent_once(struct http_call *call, struct error *error)
{
	return run_once(call, true, error);
}

int route_agent(struct http_call *call, struct error *error)
{
	return run_in_sandbox(call, true, error);
}
