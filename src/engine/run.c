#include "engine/run.h"

#include <signal.h>
#include <sys/stat.h>

#include "backend/files.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "engine/changes.h"
#include "engine/files/files.h"
#include "engine/hints.h"
#include "engine/network/network.h"

bool run_take_event(const struct run *run, json_t *event, size_t size)
{
	if (!result_add_event(run->result, event, size))
		return false;
	if (run->io->on_event)
		run->io->on_event(run->io->user, event);
	return true;
}

static int write_files(const struct run *run, struct error *error)
{
	const GPtrArray *files = run->request->files;
	for (unsigned i = 0; files && i < files->len; i++) {
		const struct input_file *file = files->pdata[i];
		if (files_write(run->site, file->path, FILES_DEFAULT_MODE, file->content, NULL, error) < 0)
			return fail_context(error, "`files`");
	}
	return 0;
}

/* From the kernel's counters and the launcher's, never from what the code printed. */
static void judge_limits(struct run_result *result, const struct breaches *before,
			 const struct breaches *after)
{
	bool failed = result->outcome == OUTCOME_ERROR || result->outcome == OUTCOME_SIGNAL;
	if (result->outcome == OUTCOME_TIMEOUT) {
		result->limit = LIMIT_TIME;
	} else if (after->disk_kills > before->disk_kills || result->signal == SIGXFSZ) {
		result->limit = LIMIT_DISK;
		result->outcome = failed ? OUTCOME_ERROR : result->outcome;
	} else if (after->memory_kills > before->memory_kills) {
		result->limit = LIMIT_MEMORY;
		result->outcome = failed ? OUTCOME_MEMORY : result->outcome;
	} else if (after->process_refusals > before->process_refusals) {
		result->limit = LIMIT_PROCESSES;
	}
}

static bool holds_something(const struct site *site, const char *path)
{
	struct error error;
	struct file_info info;
	if (box_stat(site->box, path, &info, &error) < 0)
		return false;
	if (!S_ISDIR(info.mode))
		return info.size > 0;

	cleanup_file_listing struct file_listing listing = { 0 };
	return files_list(site, path, &(struct file_query){ .depth = 1, .limit = 1 }, &listing, &error) ==
		       0 &&
	       listing.entries->len > 0;
}

static void check_expected(const struct run *run)
{
	struct run_result *result = run->result;
	for (char **expected = run->request->expect; expected && *expected; expected++) {
		g_autofree char *path = site_resolve(run->site, *expected);
		if (holds_something(run->site, path))
			continue;
		if (!result->missing)
			result->missing = json_array();
		json_array_append_new(result->missing, text_or_null(*expected));
	}
	if (result->missing && result->outcome == OUTCOME_OK)
		result->outcome = OUTCOME_MISSING_OUTPUT;
}

static bool is_our_fault(const struct error *error)
{
	return error->kind == ERROR_INTERNAL || error->kind == ERROR_UNAVAILABLE ||
	       error->kind == ERROR_TIMEOUT;
}

static int execute_and_judge(struct run *run, run_executor *execute, void *user, struct error *error)
{
	struct box *box = run->site->box;
	struct run_result *result = run->result;
	if (write_files(run, error) < 0)
		return -1;
	g_free(result->cwd);
	result->cwd = site_resolve(run->site, run->request->cwd);

	cleanup_fd int workspace_fd = run->request->skip_file_list ? -1 : box_ops(box)->open_workspace(box);
	cleanup_inventory struct inventory inventory = inventory_take(workspace_fd);
	struct breaches before = { 0 };
	if (box->last_tag)
		box_ops(box)->read_breaches(box, &before);

	network_foresee(box, run->request);
	int64_t start_us = clock_now_us();
	int status = execute(run, user, error);
	result->duration_us = clock_now_us() - start_us;
	if (status < 0)
		return -1;

	struct breaches after;
	box_ops(box)->read_breaches(box, &after);
	judge_limits(result, &before, &after);
	check_expected(run);
	inventory_list_changes(&inventory, workspace_fd, result);
	hints_add(run, start_us);
	return 0;
}

int run_perform(struct run *run, run_executor *execute, void *user, struct error *error)
{
	struct run_result *result = run->result;
	result->backend = box_ops(run->site->box)->name;
	run->method = "cold";
	if (execute_and_judge(run, execute, user, error) < 0) {
		if (!is_our_fault(error))
			return -1;
		result_set_unavailable(result, error);
	}
	result_add_attempt(result, run->method, result->outcome,
			   result->outcome == OUTCOME_UNAVAILABLE ? result->hint : NULL);
	if (run->io->on_finish)
		run->io->on_finish(run->io->user, run->site);
	return 0;
}
