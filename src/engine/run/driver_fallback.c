#include "engine/run/driver_fallback.h"

#include "engine/run/exec_process.h"

static void record_failure(const struct run *run)
{
	struct run_result *result = run->result;
	g_autofree char *status = result->signal ? g_strdup_printf("signal %d", result->signal)
						 : g_strdup_printf("exit code %d", result->exit_code);
	g_autofree char *excerpt = capture_excerpt(run_stderr(run));
	g_autofree char *detail =
		g_strdup_printf("the %s driver ended with %s before any code ran%s%s",
				run->failed_driver->name, status, excerpt[0] ? ": " : "", excerpt);
	result_add_attempt(result, run->method, OUTCOME_UNAVAILABLE, detail);
	result_reset(result);
}

int execute_without_driver(struct run *run, void *user, struct error *error)
{
	(void)user;
	record_failure(run);
	struct run_request request = *run->request;
	request.language = run->failed_driver;
	request.without_driver = true;

	struct run retry = { .view = run->view, .request = &request, .io = run->io, .result = run->result };
	int status = execute_process(&retry, NULL, error);
	run->method = "shell";
	run_add_hint(run, "The %s driver could not start, so the code ran as a plain script; see `attempts`.",
		     request.language->name);
	return status;
}
