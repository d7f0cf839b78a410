#include "engine/run/driver_fallback.h"

#include "engine/run/exec_process.h"

static void record_failure(const struct run *run)
{
	struct run_result *result = run->result;
	g_autofree char *status = result->signal ? g_strdup_printf("signal %d", result->signal)
						 : g_strdup_printf("exit code %d", result->exit_code);
	g_autofree char *said = capture_excerpt(run_stderr(run));
	g_autofree char *detail =
		g_strdup_printf("the %s driver ended with %s before any code ran%s%s",
				run->failed_driver->name, status, said[0] ? ": " : "", said);
	result_add_attempt(result, run->method, OUTCOME_UNAVAILABLE, detail);
	result_begin_again(result);
}

int execute_plainly(struct run *run, void *user, struct error *error)
{
	(void)user;
	record_failure(run);
	struct run_request request = *run->request;
	request.language = run->failed_driver;
	request.without_driver = true;

	struct run plain = { .view = run->view, .request = &request, .io = run->io, .result = run->result };
	int status = execute_process(&plain, NULL, error);
	run->method = "shell";
	run_remark(run, "The %s driver could not start, so the code ran as a plain script; see `attempts`.",
		   request.language->name);
	return status;
}
