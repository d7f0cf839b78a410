/* What callers do with contexts and shells, and the queue of cells at each. */
#include "sandbox/contexts/contexts.h"

#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "sandbox/contexts/context_table.h"
#include "sandbox/core/foreground_runs.h"
#include "util/tokens.h"

enum {
	MAX_WAITING = 64,
	MAX_NAME_BYTES = 128
};

static json_t *describe_context(const struct context *context)
{
	return json_pack("{so ss so sI sb so}", "id", text_or_null(context->id), "language",
			 context->interpreter.language->name, "cwd", text_or_null(context->shown_cwd),
			 "cells", (json_int_t)context->shown_cells, "busy", context->busy, "created_at",
			 time_to_json(context->created_us));
}

json_t *contexts_create(const struct sandbox_use *use, const struct language *language, const char *cwd,
			struct error *error)
{
	g_autofree char *folder = cell_resolve_folder(&use->view, cwd, error);
	if (!folder)
		return NULL;
	g_autofree char *id = g_uuid_string_random();
	struct context_name name = { KIND_CONTEXT, id, language ? language : use->view.spec->language };
	struct context_table *table = context_table_of(use, error);
	if (!table)
		return NULL;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	const struct context *context = context_table_create(table, use, &name, folder, error);
	return context ? describe_context(context) : NULL;
}

static int check_name(const struct context_name *name, struct error *error)
{
	if (!name->id[0] || strlen(name->id) > MAX_NAME_BYTES)
		return fail(error, ERROR_INVALID, "`%s` must be 1 to %d bytes long",
			    context_kind_names[name->kind], MAX_NAME_BYTES);
	return 0;
}

int contexts_open_shell(const struct sandbox_use *use, const char *id, struct error *error)
{
	struct context_name name = { KIND_SHELL, id, LANGUAGE_BASH };
	struct context_table *table = check_name(&name, error) < 0 ? NULL : context_table_of(use, error);
	if (!table)
		return -1;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	struct context *existing = context_table_find(table, use, name, false, error);
	if (!existing)
		return context_table_create(table, use, &name, sandbox_spec_workdir(use->view.spec), error)
			       ? 0
			       : -1;
	if (!existing->inherited)
		return fail(error, ERROR_CONFLICT, "there is already a shell named \"%s\"", id);
	existing->inherited = false;
	return 0;
}

json_t *contexts_list(const struct sandbox_use *use, enum context_kind kind, struct error *error)
{
	struct context_table *table = context_table_of(use, error);
	if (!table)
		return NULL;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	/* The sandbox's default is listed even before its first use, if its language can have one. */
	context_table_find(table, use, (struct context_name){ kind, DEFAULT_CONTEXT }, false,
			   &(struct error){ 0 });
	json_t *items = json_array();
	for (unsigned i = 0; i < table->contexts->len; i++) {
		const struct context *context = table->contexts->pdata[i];
		if (context->kind == kind)
			json_array_append_new(items, describe_context(context));
	}
	return items;
}

int contexts_touch(const struct sandbox_use *use, const struct context_name *name, struct error *error)
{
	struct context_table *table = context_table_of(use, error);
	if (!table)
		return -1;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	return context_table_find(table, use, *name, false, error) ? 0 : -1;
}

static void interrupt_cell(struct context *context)
{
	if (!context->busy)
		return;
	context->interrupted = true;
	eventfd_write(context->interpreter.interrupt_fd, 1);
}

/* For a caller other than the cell's own. Releases the table's lock. */
static void interrupt_and_unlock(struct context *context, GMutexLocker **locked)
{
	interrupt_cell(context);
	struct stall_watch watch = stall_watch_begin(context->running_io);
	g_clear_pointer(locked, g_mutex_locker_free);
	stall_watch_finish(&watch);
}

int contexts_interrupt(const struct sandbox_use *use, const struct context_name *name, struct error *error)
{
	struct context_table *table = context_table_of(use, error);
	if (!table)
		return -1;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	struct context *context = context_table_find(table, use, *name, false, error);
	if (!context)
		return -1;
	interrupt_and_unlock(context, &locked);
	return 0;
}

/* The interpreter ends with the context's last reference, which is a running cell's if there is one. */
static int end_context(const struct sandbox_use *use, const struct context_name *name, bool replace,
		       struct error *error)
{
	struct context_table *table = context_table_of(use, error);
	if (!table)
		return -1;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	struct context *context = context_table_find(table, use, *name, false, error);
	if (!context || context_table_steal(table, use, context, replace, error) < 0)
		return -1;
	context->interpreter.ending = true;
	interrupt_and_unlock(context, &locked);
	context_release(context);
	return 0;
}

int contexts_restart(const struct sandbox_use *use, const struct context_name *name, struct error *error)
{
	return end_context(use, name, true, error);
}

int contexts_delete(const struct sandbox_use *use, const struct context_name *name, struct error *error)
{
	return end_context(use, name, context_is_default(name->kind, name->id), error);
}

/*
 * Waits for the cells ahead of this one. Returns 1 once the context is the caller's, or 0 if the caller gave
 * up or the deadline passed. Call with the table's lock held, which is released during the wait.
 */
static int acquire_context(struct context_table *table, struct context *context, const struct run *run,
			   int64_t deadline_us, struct error *error)
{
	if (!context->busy) {
		context->busy = true;
		return 1;
	}
	if (context->waiting.length >= MAX_WAITING)
		return fail(error, ERROR_BUSY, "%d runs are already waiting for this %s", MAX_WAITING,
			    context_kind_names[context->kind]);
	cleanup_fd int wake_fd = eventfd(0, EFD_CLOEXEC);
	if (wake_fd < 0)
		return fail_errno(error, "wait for the %s", context_kind_names[context->kind]);
	g_queue_push_tail(&context->waiting, &wake_fd);
	g_mutex_unlock(&table->lock);

	struct relay relay = relay_new(run->io, run->result, (int[]){ -1, -1 }, -1, NULL);
	struct run_control control;
	int event;
	do
		event = relay_wait(&relay, &wake_fd, 1, deadline_us, &control);
	while (event == RELAY_CONTROL && control.kind == RUN_CONTROL_RESIZE);

	g_mutex_lock(&table->lock);
	if (g_queue_remove(&context->waiting, &wake_fd))
		return 0;
	/* The context became the caller's just as the caller gave up. */
	if (event == RELAY_CONTROL)
		interrupt_cell(context);
	return 1;
}

static void release_to_next_cell(struct context *context)
{
	if (context->interrupted)
		eventfd_read(context->interpreter.interrupt_fd, &(eventfd_t){ 0 });
	context->interrupted = false;
	g_free(context->shown_cwd);
	context->shown_cwd = g_strdup(context->interpreter.cwd);
	context->shown_cells = context->interpreter.cells;

	const int *wake_fd = g_queue_pop_head(&context->waiting);
	context->busy = wake_fd != NULL;
	if (wake_fd)
		eventfd_write(*wake_fd, 1);
}

static void set_never_ran(const struct context *context, const struct run *run)
{
	struct run_result *result = run->result;
	result->outcome = OUTCOME_CANCELLED;
	result->state = context->interpreter.ending ? STATE_LOST : STATE_KEPT;
	result->backend = box_backend_name(run->view->box);
	result->cwd = g_strdup(context->shown_cwd);
	result->hint =
		g_strdup_printf(context->interpreter.ending
					? "The %s was restarted or deleted, so none of this ran."
					: "The run was cancelled as it waited for the %s, so none of it ran.",
				context_kind_names[context->kind]);
}

static void set_waited_too_long(const struct context *context, struct run_result *result)
{
	result->outcome = OUTCOME_TIMEOUT;
	result->limit = LIMIT_TIME;
	g_free(result->hint);
	result->hint = g_strdup_printf(
		"The %s was busy with earlier work for the whole time limit, so none of this ran; "
		"wait for that work, or interrupt it.",
		context_kind_names[context->kind]);
}

static int perform_by_deadline(struct context *context, const struct run *run, int64_t deadline_us,
			       struct error *error)
{
	struct run_request request = *run->request;
	if (deadline_us != NO_DEADLINE)
		request.timeout_ms = MAX(deadline_poll_ms(deadline_us), 1);
	struct run shortened = *run;
	shortened.request = &request;
	return cell_perform(&context->interpreter, &shortened, error);
}

static int run_when_free(struct context_table *table, struct context *context, struct run *run,
			 struct error *error)
{
	bool counts_wait = context->busy && run->request->timeout_counts_wait;
	int64_t deadline_us = deadline_after_ms(counts_wait ? run_request_timeout_ms(run->request) : 0);
	int acquired = acquire_context(table, context, run, deadline_us, error);
	if (acquired < 0)
		return -1;
	int status = 0;
	if (!acquired || context->interrupted || context->interpreter.ending) {
		set_never_ran(context, run);
		if (!acquired && deadline_poll_ms(deadline_us) == 0)
			set_waited_too_long(context, run->result);
	} else {
		context->running_io = run->io;
		g_mutex_unlock(&table->lock);
		status = perform_by_deadline(context, run, deadline_us, error);
		g_mutex_lock(&table->lock);
		context->running_io = NULL;
	}
	if (acquired)
		release_to_next_cell(context);
	return status;
}

int contexts_run(const struct sandbox_use *use, struct run *run, struct error *error)
{
	const struct run_request *request = run->request;
	struct context_name name = { request->shell ? KIND_SHELL : KIND_CONTEXT,
				     request->shell ? request->shell : request->context, request->language };
	struct context_table *table = check_name(&name, error) < 0 ? NULL : context_table_of(use, error);
	if (!table)
		return -1;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	struct context *context = context_table_find(table, use, name, true, error);
	if (!context)
		return -1;
	const struct language *language = context->interpreter.language;
	if (request->context && request->language && request->language != language)
		return fail(error, ERROR_INVALID, "`language` is %s, but the context runs %s",
			    request->language->name, language->name);

	context_table_mark_used(table, use, context);
	int status = run_when_free(table, g_atomic_rc_box_acquire(context), run, error);
	context_release(context);
	return status;
}
