#include "engine/run/perform.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "engine/box/files/files.h"
#include "engine/box/network.h"
#include "engine/run/agent_fallback.h"
#include "engine/run/breaches.h"
#include "engine/run/changes.h"
#include "engine/run/driver_fallback.h"
#include "engine/run/expect.h"
#include "engine/run/hints.h"
#include "engine/run/install.h"
#include "engine/run/pipeline.h"

static int write_files(const struct run *run, struct error *error)
{
	const GPtrArray *files = run->request->files;
	for (unsigned i = 0; files && i < files->len; i++) {
		const struct input_file *file = files->pdata[i];
		if (files_write(run->view, file->path, FILES_DEFAULT_MODE, file->content, NULL, error) < 0)
			return fail_context(error, "`files`");
	}
	return 0;
}

static bool is_our_fault(const struct error *error)
{
	return error->kind == ERROR_INTERNAL || error->kind == ERROR_UNAVAILABLE ||
	       error->kind == ERROR_TIMEOUT;
}

static int execute_and_recover(struct run *run, run_executor *execute, void *user, struct error *error)
{
	if (run->request->task)
		return agent_run_task(run, NULL, error);
	int status = run->request->install_missing ? execute_installing(run, execute, user, error)
						   : execute(run, user, error);
	return status == 0 && run->failed_driver ? execute_without_driver(run, NULL, error) : status;
}

/*
 * A run in a remote box is not over until its files are copied to the host. If the copy fails, its error
 * replaces the run's, since it best explains the failure. @status is the run's so far.
 */
static int sync_files(const struct run *run, int status, struct error *error)
{
	struct box *box = run->view->box;
	if (!box_ops(box)->sync_files || (status < 0 && !is_our_fault(error)))
		return status;
	g_autofree char *note = NULL;
	if (box_ops(box)->sync_files(box, &note, error) == 0) {
		notice_add(&run->result->notice, note);
		return status;
	}
	if (run->result->outcome == OUTCOME_CANCELLED)
		return status;
	run->result->state = run->result->state ? STATE_LOST : STATE_NONE;
	if (run->result->started)
		error_add_context(error, "the code may have run, and what it wrote may be gone");
	return -1;
}

static int execute_and_judge(struct run *run, run_executor *execute, void *user, struct inventory *inventory,
			     struct error *error)
{
	struct box *box = run->view->box;
	struct run_result *result = run->result;
	if (write_files(run, error) < 0)
		return -1;
	g_free(result->cwd);
	result->cwd = box_resolve_path(run->view, run->request->cwd);

	const char *workdir = NULL;
	cleanup_fd int workspace_fd =
		run->request->skip_file_list ? -1 : box_open_outputs(run->view, &workdir);
	*inventory = inventory_take(workspace_fd, run->request->all_files, workdir != NULL);
	struct breaches before = { 0 };
	if (box->last_tag)
		box_ops(box)->read_breaches(box, &before);

	network_prepare_run(box, run->request);
	int64_t start_us = clock_now_us();
	int status = execute_and_recover(run, execute, user, error);
	result->duration_us = clock_now_us() - start_us;
	if (sync_files(run, status, error) < 0)
		return -1;

	/* A task's result is that of its last step, which has been judged. */
	if (!run->request->task) {
		breaches_judge(run, &before);
		expect_check(run);
		pipeline_judge(run);
	}
	hints_add(run, start_us);
	if (run->request->agent_fallback)
		agent_fall_back(run);
	inventory_list_changes(inventory, workspace_fd, result);
	g_free(result->files_dir);
	result->files_dir = g_strdup(workdir);
	return 0;
}

int run_perform(struct run *run, run_executor *execute, void *user, struct error *error)
{
	struct run_result *result = run->result;
	result->backend = box_backend_name(run->view->box);
	run->method = "cold";
	run->failed_driver = NULL;
	cleanup_inventory struct inventory inventory = { 0 };
	int status = execute_and_judge(run, execute, user, &inventory, error);
	g_autofree char *hint_prefix = g_steal_pointer(&run->hint_prefix);
	if (status < 0) {
		if (!is_our_fault(error))
			return -1;
		result_set_unavailable(result, error);
	}
	if (run->method)
		result_add_attempt(result, run->method, result->outcome,
				   result->outcome == OUTCOME_UNAVAILABLE ? result->hint
									  : box_ops(run->view->box)->caveat);
	if (hint_prefix) {
		g_autofree char *advice = result->hint;
		result->hint = g_strjoin(" ", hint_prefix, advice, NULL);
	}
	if (run->io->on_finish)
		run->io->on_finish(run->io->user, run->view, &inventory);
	return 0;
}
