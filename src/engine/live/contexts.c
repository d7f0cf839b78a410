/* A life's table of contexts and shells, and the queue of cells at each. One lock guards both. */
#include "engine/live/contexts.h"

#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/layout.h"
#include "engine/live/cell.h"

enum {
	MAX_OF_A_KIND = 32,
	MAX_WAITING = 64,
	MAX_NAME_BYTES = 128
};

static const char *const kind_names[] = { "context", "shell" };

/* Counted: the table holds one reference, and each running or waiting cell another. */
struct context {
	enum context_kind kind;
	char *id;
	char *first_cwd;
	struct interpreter interpreter;

	bool busy;
	bool interrupted; /* since this turn began */
	GQueue waiting;   /* of int *: an eventfd each, written as the turn is handed to it */
	char *shown_cwd;  /* the interpreter's, as they stood between turns */
	int64_t shown_cells;
};

struct table {
	GMutex lock;
	GPtrArray *contexts;
};

static void context_clear(void *pointer)
{
	struct context *context = pointer;
	driver_free(context->interpreter.driver);
	close_fd(&context->interpreter.interrupt_fd);
	g_free(context->interpreter.cwd);
	g_free(context->shown_cwd);
	g_free(context->first_cwd);
	g_free(context->id);
}

static void context_release(void *context)
{
	g_atomic_rc_box_release_full(context, context_clear);
}

static struct context *context_new(const struct context_name *name, const char *cwd, struct error *error)
{
	int interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (interrupt_fd < 0) {
		error_set_errno(error, "make a %s", kind_names[name->kind]);
		return NULL;
	}
	struct context *context = g_atomic_rc_box_new0(struct context);
	context->kind = name->kind;
	context->id = g_strdup(name->id);
	context->first_cwd = g_strdup(cwd);
	context->shown_cwd = g_strdup(cwd);
	context->interpreter.language = name->language;
	context->interpreter.cwd = g_strdup(cwd);
	context->interpreter.interrupt_fd = interrupt_fd;
	return context;
}

static void *table_new(void)
{
	struct table *table = g_new0(struct table, 1);
	g_mutex_init(&table->lock);
	table->contexts = g_ptr_array_new_with_free_func(context_release);
	return table;
}

static void table_free(void *pointer)
{
	struct table *table = pointer;
	g_ptr_array_unref(table->contexts);
	g_mutex_clear(&table->lock);
	g_free(table);
}

static void table_list_waiting(void *pointer, GArray *pids)
{
	struct table *table = pointer;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	for (unsigned i = 0; i < table->contexts->len; i++) {
		const struct context *context = table->contexts->pdata[i];
		if (!context->busy && context->interpreter.driver)
			g_array_append_val(pids, context->interpreter.driver->interpreter.pid);
	}
}

static struct table *table_of(const struct visit *visit)
{
	static const struct resident_kind kind = { table_new, table_free, table_list_waiting };
	return visit_resident(visit, &kind);
}

static bool is_default(enum context_kind kind, const char *id)
{
	return kind == KIND_CONTEXT && g_str_equal(id, DEFAULT_CONTEXT);
}

static int check_room(const struct table *table, enum context_kind kind, struct error *error)
{
	unsigned count = 0;
	for (unsigned i = 0; i < table->contexts->len; i++) {
		const struct context *context = table->contexts->pdata[i];
		count += context->kind == kind && !is_default(kind, context->id);
	}
	if (count < MAX_OF_A_KIND)
		return 0;
	return fail(error, ERROR_CONFLICT, "a sandbox may have at most %d %ss; delete one first",
		    MAX_OF_A_KIND, kind_names[kind]);
}

static int check_language(const struct site *site, const struct language *language, struct error *error)
{
	if (!language->context_command[0])
		return fail(error, ERROR_INVALID, "%s has no contexts: run it without `context`",
			    language->name);
	return launch_check_language(site->box->backend, site->interpreters, language, error);
}

static struct context *add(struct table *table, const struct site *site, const struct context_name *name,
			   const char *cwd, struct error *error)
{
	if (check_language(site, name->language, error) < 0 ||
	    (!is_default(name->kind, name->id) && check_room(table, name->kind, error) < 0))
		return NULL;
	struct context *context = context_new(name, cwd, error);
	if (context)
		g_ptr_array_add(table->contexts, context);
	return context;
}

/* A default context is made if need be, and so is a shell if @make_shell. */
static struct context *find(struct table *table, const struct visit *visit, struct context_name name,
			    bool make_shell, struct error *error)
{
	bool by_language = is_default(name.kind, name.id);
	if (name.kind == KIND_SHELL)
		name.language = LANGUAGE_BASH;
	else if (!name.language)
		name.language = visit->site.spec->language;
	for (unsigned i = 0; i < table->contexts->len; i++) {
		struct context *context = table->contexts->pdata[i];
		if (context->kind == name.kind && g_str_equal(context->id, name.id) &&
		    (!by_language || context->interpreter.language == name.language))
			return context;
	}

	if (!by_language && !(name.kind == KIND_SHELL && make_shell)) {
		error_set(
			error, ERROR_NOT_FOUND, "there is no %s \"%.128s\"%s", kind_names[name.kind], name.id,
			visit_follows_loss(visit)
				? "; any made before the sandbox last stopped or the server restarted is gone"
				: "");
		return NULL;
	}
	struct context *context = add(table, &visit->site, &name, SANDBOX_WORKSPACE, error);
	if (context && visit_follows_loss(visit))
		context->interpreter.untold_loss = "ended when the sandbox last stopped";
	return context;
}

static json_t *describe(const struct context *context)
{
	return json_pack("{so ss so sI sb}", "id", text_or_null(context->id), "language",
			 context->interpreter.language->name, "cwd", text_or_null(context->shown_cwd),
			 "cells", (json_int_t)context->shown_cells, "busy", context->busy);
}

json_t *contexts_create(const struct visit *visit, const struct language *language, const char *cwd,
			struct error *error)
{
	g_autofree char *folder = cell_resolve_folder(&visit->site, cwd, error);
	if (!folder)
		return NULL;
	g_autofree char *id = g_uuid_string_random();
	struct context_name name = { KIND_CONTEXT, id, language ? language : visit->site.spec->language };
	struct table *table = table_of(visit);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	const struct context *context = add(table, &visit->site, &name, folder, error);
	return context ? describe(context) : NULL;
}

json_t *contexts_list(const struct visit *visit, enum context_kind kind)
{
	struct table *table = table_of(visit);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	/* The sandbox's default is listed even before its first use, if its language can have one. */
	find(table, visit, (struct context_name){ kind, DEFAULT_CONTEXT }, false, &(struct error){ 0 });
	json_t *items = json_array();
	for (unsigned i = 0; i < table->contexts->len; i++) {
		const struct context *context = table->contexts->pdata[i];
		if (context->kind == kind)
			json_array_append_new(items, describe(context));
	}
	return items;
}

static void interrupt(struct context *context)
{
	if (!context->busy)
		return;
	context->interrupted = true;
	eventfd_write(context->interpreter.interrupt_fd, 1);
}

int contexts_interrupt(const struct visit *visit, const struct context_name *name, struct error *error)
{
	struct table *table = table_of(visit);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	struct context *context = find(table, visit, *name, false, error);
	if (!context)
		return -1;
	interrupt(context);
	return 0;
}

/* The interpreter goes with the last reference, which is a running cell's if there is one. */
static int end_context(const struct visit *visit, const struct context_name *name, bool replace,
		       struct error *error)
{
	struct table *table = table_of(visit);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	struct context *context = find(table, visit, *name, false, error);
	unsigned index;
	if (!context || !g_ptr_array_find(table->contexts, context, &index))
		return -1;
	if (replace) {
		struct context_name same = { context->kind, context->id, context->interpreter.language };
		struct context *successor = context_new(&same, context->first_cwd, error);
		if (!successor)
			return -1;
		g_ptr_array_insert(table->contexts, (int)index + 1, successor);
	}
	context->interpreter.ending = true;
	interrupt(context);
	g_ptr_array_remove_index(table->contexts, index);
	return 0;
}

int contexts_restart(const struct visit *visit, const struct context_name *name, struct error *error)
{
	return end_context(visit, name, true, error);
}

int contexts_delete(const struct visit *visit, const struct context_name *name, struct error *error)
{
	return end_context(visit, name, is_default(name->kind, name->id), error);
}

/* With the lock held, which it lets go while it waits. Returns 1 with the turn, or 0 if the caller gave up.
 */
static int take_turn(struct table *table, struct context *context, const struct run *run, struct error *error)
{
	if (!context->busy) {
		context->busy = true;
		return 1;
	}
	if (context->waiting.length >= MAX_WAITING)
		return fail(error, ERROR_BUSY, "%d runs are already waiting for this %s", MAX_WAITING,
			    kind_names[context->kind]);
	cleanup_fd int turn_fd = eventfd(0, EFD_CLOEXEC);
	if (turn_fd < 0)
		return fail_errno(error, "wait for the %s", kind_names[context->kind]);
	g_queue_push_tail(&context->waiting, &turn_fd);
	g_mutex_unlock(&table->lock);

	struct relay relay = relay_new(run->io, run->result, (int[]){ -1, -1 }, -1, NULL);
	struct steer steer;
	int event;
	do
		event = relay_wait(&relay, &turn_fd, 1, NO_DEADLINE, &steer);
	while (event == RELAY_STEERED && steer.kind == STEER_RESIZE);

	g_mutex_lock(&table->lock);
	if (g_queue_remove(&context->waiting, &turn_fd))
		return 0;
	/* The turn came just as the caller gave up. */
	if (event == RELAY_STEERED)
		interrupt(context);
	return 1;
}

static void pass_turn(struct context *context)
{
	if (context->interrupted)
		eventfd_read(context->interpreter.interrupt_fd, &(eventfd_t){ 0 });
	context->interrupted = false;
	g_free(context->shown_cwd);
	context->shown_cwd = g_strdup(context->interpreter.cwd);
	context->shown_cells = context->interpreter.cells;

	const int *turn_fd = g_queue_pop_head(&context->waiting);
	context->busy = turn_fd != NULL;
	if (turn_fd)
		eventfd_write(*turn_fd, 1);
}

static void set_never_ran(const struct context *context, const struct run *run)
{
	struct run_result *result = run->result;
	result->outcome = OUTCOME_CANCELLED;
	result->state = context->interpreter.ending ? STATE_LOST : STATE_KEPT;
	result->backend = box_ops(run->site->box)->name;
	result->cwd = g_strdup(context->shown_cwd);
	result->hint =
		g_strdup_printf(context->interpreter.ending
					? "The %s was restarted or deleted, so none of this ran."
					: "The run was cancelled as it waited for the %s, so none of it ran.",
				kind_names[context->kind]);
}

static int run_in_turn(struct table *table, struct context *context, struct run *run, struct error *error)
{
	int turn = take_turn(table, context, run, error);
	if (turn < 0)
		return -1;
	int status = 0;
	if (!turn || context->interrupted || context->interpreter.ending) {
		set_never_ran(context, run);
	} else {
		g_mutex_unlock(&table->lock);
		status = cell_perform(&context->interpreter, run, error);
		g_mutex_lock(&table->lock);
	}
	if (turn)
		pass_turn(context);
	return status;
}

int contexts_run(const struct visit *visit, struct run *run, struct error *error)
{
	const struct run_request *request = run->request;
	struct context_name name = { request->shell ? KIND_SHELL : KIND_CONTEXT,
				     request->shell ? request->shell : request->context, request->language };
	if (!name.id[0] || strlen(name.id) > MAX_NAME_BYTES)
		return fail(error, ERROR_INVALID, "`%s` must be 1 to %d bytes long", kind_names[name.kind],
			    MAX_NAME_BYTES);

	struct table *table = table_of(visit);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	struct context *context = find(table, visit, name, true, error);
	if (!context)
		return -1;
	const struct language *language = context->interpreter.language;
	if (request->context && request->language && request->language != language)
		return fail(error, ERROR_INVALID, "`language` is %s, but the context runs %s",
			    request->language->name, language->name);

	int status = run_in_turn(table, g_atomic_rc_box_acquire(context), run, error);
	context_release(context);
	return status;
}
