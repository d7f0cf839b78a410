#include "engine/mend/plain.h"

#include "engine/files/files.h"
#include "engine/fresh.h"

static void record_failure(const struct run *run)
{
	struct run_result *result = run->result;
	g_autofree char *status = result->signal ? g_strdup_printf("signal %d", result->signal)
						 : g_strdup_printf("exit code %d", result->exit_code);
	g_autofree char *said = run_last_words(run);
	g_autofree char *detail =
		g_strdup_printf("the %s driver ended with %s before any code ran%s%s",
				run->failed_driver->name, status, said[0] ? ": " : "", said);
	result_add_attempt(result, run->method, OUTCOME_UNAVAILABLE, detail);
	result_begin_again(result);
}

/*
 * A bare interpreter imports from the script's folder, so the script goes in the working directory. Returns
 * NULL where that is read-only, and the code is then saved as any other's is.
 */
static char *save_beside_imports(const struct run *run)
{
	g_autofree char *id = g_uuid_string_random();
	g_autofree char *path = g_strdup_printf("%s/.sandlot-%.8s%s", run->result->cwd, id,
						run->failed_driver->extensions[0]);
	struct error error;
	return files_write(run->site, path, FILES_DEFAULT_MODE, run->request->code, NULL, &error) == 0
		       ? g_steal_pointer(&path)
		       : NULL;
}

int execute_plainly(struct run *run, void *user, struct error *error)
{
	(void)user;
	record_failure(run);
	struct run_request request = *run->request;
	g_autofree char *saved = request.code && !request.script_path ? save_beside_imports(run) : NULL;
	request.script_path = saved ? saved : request.script_path;
	request.language = run->failed_driver;
	request.without_driver = true;

	struct run plain = { .site = run->site, .request = &request, .io = run->io, .result = run->result };
	int status = execute_fresh(&plain, NULL, error);
	if (saved)
		files_remove(run->site, saved, false, &(struct error){ 0 });
	run->method = "shell";
	run_remark(run, "The %s driver could not start, so the code ran as a plain script; see `attempts`.",
		   request.language->name);
	return status;
}
