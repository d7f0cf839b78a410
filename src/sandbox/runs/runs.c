#include "sandbox/runs/runs.h"

#include <string.h>

#include "backend/process.h"
#include "base/cleanup.h"
#include "engine/run/exec_process.h"
#include "engine/run/perform.h"
#include "engine/supply/failover.h"
#include "sandbox/contexts/contexts.h"
#include "sandbox/core/foreground_runs.h"
#include "sandbox/core/state.h"

enum {
	DYING_MS = 250
};

#define WHAT_IS_LOST ": its files are kept, but its processes, shells and variables in contexts are gone."

static const char *const notices[] = {
	[LOSS_CRASH] = "The sandbox crashed and was rebuilt" WHAT_IS_LOST,
	[LOSS_REMOTE] =
		"The remote sandbox was lost and was rebuilt from the local copy: its processes, shells and variables in contexts are gone.",
	[LOSS_MOVE] =
		"The service was about to end the remote sandbox, so it was rebuilt from the local copy: its processes, shells and variables in contexts are gone.",
	[LOSS_RESTART] = "Sandlot restarted and the sandbox was rebuilt" WHAT_IS_LOST,
	[LOSS_STOP] = "The sandbox was stopped and started again" WHAT_IS_LOST,
	[LOSS_DELETE] = "A delete failed after it had ended the sandbox, which was rebuilt" WHAT_IS_LOST,
	[LOSS_COPY] =
		"This sandbox is a copy of only the files of another: it has none of its processes, nor its variables in contexts.",
	[LOSS_ROLLBACK] =
		"The sandbox was rolled back: its files are the snapshot's, and its processes, shells and variables in contexts are gone.",
};

static int perform_run(const struct sandbox_use *use, struct run run, struct error *error)
{
	run.view = &use->view;
	cleanup_foreground_run struct foreground_run foreground = { 0 };
	run.io = foreground_run_begin(&foreground, use, run.io, error);
	if (!run.io)
		return -1;
	if (run.request->context || run.request->shell)
		return contexts_run(use, &run, error);
	return run_perform(&run, execute_process, NULL, error);
}

/* If the box was ended on purpose, the run's failure is no fault of ours, and no reason to try again. */
static void explain_ending(const struct sandbox_use *use, struct run_result *result)
{
	static const char *const verbs[LENGTH(notices)] = {
		[LOSS_STOP] = "stopped", [LOSS_ROLLBACK] = "rolled back", [LOSS_DELETE] = "deleted"
	};
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&use->sandbox->registry->lock);
	enum loss ending = use->instance->ending;
	if (ending == LOSS_RESTART)
		engine_blame_shutdown(result);
	if (!verbs[ending] || (result->outcome != OUTCOME_UNAVAILABLE && result->outcome != OUTCOME_SIGNAL))
		return;
	result->outcome = OUTCOME_CANCELLED;
	g_free(result->hint);
	result->hint = g_strdup_printf("The sandbox was %s during the run.", verbs[ending]);
}

const char *sandbox_use_take_notice(const struct sandbox_use *use)
{
	struct sandbox *sandbox = use->sandbox;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	/* The end of @use's own instance is for a run in the next instance to report. */
	if (sandbox->instance != use->instance || !sandbox->loss)
		return NULL;
	const char *notice = notices[sandbox->loss];
	sandbox->loss = LOSS_NONE;
	return notice;
}

static void add_loss_notice(const struct sandbox_use *use, struct run_result *result)
{
	const char *notice = sandbox_use_take_notice(use);
	if (!notice || (result->notice && strstr(result->notice, notice)))
		return;
	g_autofree char *rest = result->notice;
	result->notice = g_strdup(notice);
	notice_add(&result->notice, rest);
}

static int attempt_in_use(const struct sandbox_use *use, struct run run, struct error *error)
{
	if (!run.request->leaves_notices) {
		attempt_log_move_to(&use->sandbox->attempts, run.result);
		attempt_log_move_to(&use->instance->attempts, run.result);
	}
	if (perform_run(use, run, error) < 0)
		return -1;
	/* A dying guest closes a run's channel before its own socket. The next use must find it dead. */
	if (run.result->outcome == OUTCOME_UNAVAILABLE)
		box_dies_within(use->view.box, DYING_MS);
	explain_ending(use, run.result);
	if (!run.request->leaves_notices)
		add_loss_notice(use, run.result);
	return 0;
}

static int attempt_in_sandbox(struct sandbox *sandbox, struct run run, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (sandbox_use_begin(&use, sandbox, error) < 0) {
		if (error->kind != ERROR_UNAVAILABLE && error->kind != ERROR_INTERNAL)
			return -1;
		failover_give_up(sandbox->registry->engine, &sandbox->attempts, error, run.result);
		return 0;
	}
	return attempt_in_use(&use, run, error);
}

static void record_run(struct registry *registry, uint64_t tenant, const char *sandbox_id,
		       const struct run_request *request, const struct run_result *result)
{
	history_add(registry->history, tenant, sandbox_id, request, result);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	registry->counts.runs[result->outcome]++;
}

int sandbox_run(struct sandbox *sandbox, const struct run_request *request, const struct run_io *io,
		struct run_result *result, struct error *error)
{
	struct run run = { .request = request, .io = io, .result = result };
	if (request->background)
		return fail(error, ERROR_INVALID, "a `background` run has no result to wait for");
	if (run_request_check(request, error) < 0)
		return -1;
	struct tries tries = { 0 };
	do {
		if (attempt_in_sandbox(sandbox, run, error) < 0)
			return -1;
	} while (failover_try_again(sandbox->registry->engine, &tries, request->idempotent,
				    &sandbox->attempts, result));
	record_run(sandbox->registry, sandbox->tenant, sandbox->id, request, result);
	return 0;
}

int sandbox_use_run(const struct sandbox_use *use, const struct run_request *request, const struct run_io *io,
		    struct run_result *result, struct error *error)
{
	if (attempt_in_use(use, (struct run){ .request = request, .io = io, .result = result }, error) < 0)
		return -1;
	record_run(use->sandbox->registry, use->view.tenant, use->sandbox->id, request, result);
	return 0;
}

static void count_one_shot(struct registry *registry, int change)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	registry->counts.one_shot += (uint64_t)change;
}

int registry_run_once(struct registry *registry, uint64_t tenant, const struct sandbox_spec *spec,
		      const struct run_request *request, const struct run_io *io, struct run_result *result,
		      struct error *error)
{
	/* A bad request is not made to queue. */
	if (run_request_check_one_shot(request, error) < 0 ||
	    ceilings_check(registry, &spec->limits, NULL, error) < 0 || capacity_take(registry, error) < 0)
		return -1;
	count_one_shot(registry, 1);
	int status = engine_run(registry->engine, tenant, spec, request, io, result, error);
	count_one_shot(registry, -1);
	capacity_release(registry);
	if (status == 0)
		record_run(registry, tenant, NULL, request, result);
	return status;
}
