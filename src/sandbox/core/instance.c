#include "sandbox/core/instance.h"

#include <errno.h>

#include "backend/process.h"
#include "sandbox/core/state.h"
#include "util/log.h"

struct instance_data {
	const struct instance_data_kind *kind;
	void *value;
};

static void instance_clear(void *pointer)
{
	struct instance *instance = pointer;
	for (unsigned i = instance->data->len; i-- > 0;) {
		const struct instance_data *data = &g_array_index(instance->data, struct instance_data, i);
		data->kind->free(data->value);
	}
	g_array_unref(instance->data);
	attempt_log_clear(&instance->attempts);
	g_cond_clear(&instance->packages_restored);
	g_mutex_clear(&instance->lock);
	box_ops(instance->box)->destroy(instance->box);

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&instance->registry->lock);
	if (--instance->registry->instances == 0)
		g_cond_broadcast(&instance->registry->changed);
}

void instance_unref(struct instance *instance)
{
	if (instance)
		g_atomic_rc_box_release_full(instance, instance_clear);
}

/* Builds a box on the sandbox's kept files; or if @is_new, on @files, or on new ones if that is NULL. */
static struct box *build_box(struct sandbox *sandbox, bool is_new, const struct staging_dir *files,
			     struct error *error)
{
	struct engine *engine = sandbox->registry->engine;
	const struct sandbox_spec *spec = sandbox->record.spec;
	struct attempt_log *attempts = &sandbox->attempts;
	if (!is_new)
		return engine_reopen_box(engine, spec, sandbox->tenant, sandbox->id, attempts, error);
	struct box *box =
		files ? engine_box_from_staging(engine, spec, sandbox->tenant, files, attempts, error)
		      : engine_take_box(engine, spec, sandbox->tenant, WARM_NONE, attempts, error);
	if (!box || box_ops(box)->keep(box, sandbox->id, error) == 0)
		return box;
	box_ops(box)->destroy(box);
	return NULL;
}

static int instance_begin(struct sandbox *sandbox, bool is_new, const struct staging_dir *files,
			  struct error *error)
{
	struct registry *registry = sandbox->registry;
	if (operation_lock_lend(sandbox, error) < 0)
		return -1;
	struct box *box = build_box(sandbox, is_new, files, error);
	bool is_built =
		box && network_attach(registry->engine->network, box, sandbox->record.spec, error) == 0;
	if (operation_lock_take_back(sandbox, error) < 0 || !is_built) {
		if (box) {
			box_ops(box)->end(box);
			box_ops(box)->destroy(box);
		}
		/* A delete may have failed to remove files that the box was still writing, so sweep again. */
		if (sandbox->record.state == SANDBOX_DELETED)
			registry->engine->backend->ops->sweep(registry->engine->backend);
		return -1;
	}
	struct instance *instance = g_atomic_rc_box_new0(struct instance);
	instance->registry = registry;
	instance->box = box;
	instance->follows_loss = sandbox->had_instance;
	instance->data = g_array_new(FALSE, FALSE, sizeof(struct instance_data));
	/* Files that are not new may come from another back end, whose packages must be installed again. */
	instance->packages =
		!is_new || files || sandbox->record.spec->snapshot ? PACKAGES_TO_RESTORE : PACKAGES_READY;
	g_mutex_init(&instance->lock);
	g_cond_init(&instance->packages_restored);

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	registry->instances++;
	sandbox->instance = instance;
	sandbox->had_instance = true;
	return 0;
}

int instance_begin_new(struct sandbox *sandbox, const struct staging_dir *files, struct error *error)
{
	if (instance_begin(sandbox, true, files, error) == 0)
		return 0;
	bool files_exist = sandbox->registry->shared_id[0] && error->number == EEXIST;
	return files_exist ? instance_begin_again(sandbox, error) : -1;
}

int instance_begin_again(struct sandbox *sandbox, struct error *error)
{
	return instance_begin(sandbox, false, NULL, error) < 0
		       ? fail_context(error, "start sandbox %s", sandbox->id)
		       : 0;
}

int instance_set_network(struct sandbox *sandbox, const struct sandbox_spec *spec, struct error *error)
{
	struct network *network = sandbox->registry->engine->network;
	return sandbox->instance ? network_attach(network, sandbox->instance->box, spec, error) : 0;
}

void instance_save_remote_files(struct sandbox *sandbox)
{
	struct box *box = sandbox->instance ? sandbox->instance->box : NULL;
	if (!box || !box_ops(box)->sync_files || sandbox->freeze.box)
		return;
	g_autofree char *note = NULL;
	operation_lock_set_awaiting_guest(sandbox, true);
	box_ops(box)->sync_files(box, &note, &(struct error){ 0 });
	operation_lock_set_awaiting_guest(sandbox, false);
}

int instance_freeze(struct sandbox *sandbox, struct error *error)
{
	if (!sandbox->instance || box_is_dead(sandbox->instance->box))
		return operation_lock_check(sandbox, error);
	operation_lock_set_awaiting_guest(sandbox, true);
	int status = box_freeze(sandbox->instance->box, &sandbox->freeze, error);
	operation_lock_set_awaiting_guest(sandbox, false);
	/* If a delete or a shutdown has ended the box, that is the better reason. */
	if (status < 0)
		operation_lock_check(sandbox, error);
	return status;
}

struct instance *instance_end(struct sandbox *sandbox, enum loss loss)
{
	struct instance *instance = sandbox->instance;
	if (loss == LOSS_STOP || loss == LOSS_RESTART || loss == LOSS_MOVE)
		instance_save_remote_files(sandbox);
	g_mutex_lock(&sandbox->registry->lock);
	sandbox->instance = NULL;
	/* The other losses' notices say that the files are kept, so none replaces an unreported rollback. */
	if (loss == LOSS_ROLLBACK || (instance && sandbox->loss != LOSS_ROLLBACK))
		sandbox->loss = loss;
	if (instance && !instance->ending)
		instance->ending = loss;
	g_mutex_unlock(&sandbox->registry->lock);
	if (!instance)
		return NULL;
	box_ops(instance->box)->end(instance->box);
	box_thaw(&sandbox->freeze);
	return instance;
}

struct instance *instance_ref_current(struct sandbox *sandbox)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	return sandbox->instance ? g_atomic_rc_box_acquire(sandbox->instance) : NULL;
}

static bool is_listed(const GArray *pids, pid_t pid)
{
	for (unsigned i = 0; i < pids->len; i++)
		if (g_array_index(pids, pid_t, i) == pid)
			return true;
	return false;
}

/*
 * Whether @process is in @waiting, or is the standby of an interpreter that is. A standby is in its
 * interpreter's session and blocks every signal.
 */
static bool is_waiting(const struct process_list *list, const struct listed_process *process,
		       const GArray *waiting)
{
	for (const struct listed_process *other = list->processes; other < list->processes + list->count;
	     other++) {
		bool stands_by = process->blocks_all_signals && process->session == other->session;
		if ((other == process || stands_by) && is_listed(waiting, other->pid))
			return true;
	}
	return false;
}

struct box_activity instance_read_activity(struct instance *instance)
{
	struct process_list list;
	struct error error;
	/* A guest that is alive but does not answer may be starved of CPU by the box's own work. */
	if (box_list_processes(instance->box, &list, &error) < 0)
		return (struct box_activity){ .has_work = !box_is_dead(instance->box) };

	g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(pid_t));
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&instance->lock);
	for (unsigned i = 0; i < instance->data->len; i++) {
		const struct instance_data *data = &g_array_index(instance->data, struct instance_data, i);
		if (data->kind->list_waiting)
			data->kind->list_waiting(data->value, waiting);
	}
	struct box_activity activity = { .has_work = list.count == PROCESS_LIST_MAX };
	for (unsigned i = 0; i < list.count; i++) {
		activity.has_work |= !is_waiting(&list, &list.processes[i], waiting);
		activity.cpu_us += list.processes[i].cpu_us;
	}
	return activity;
}

bool instance_should_move(const struct sandbox *sandbox)
{
	const struct instance *instance = sandbox->instance;
	return instance && !instance->calls && sandbox->record.state == SANDBOX_RUNNING &&
	       box_ops(instance->box)->is_ending && box_ops(instance->box)->is_ending(instance->box);
}

int instance_ensure_live(struct sandbox *sandbox, struct instance **ended, struct error *error)
{
	struct registry *registry = sandbox->registry;
	g_mutex_lock(&registry->lock);
	bool moves = instance_should_move(sandbox);
	g_mutex_unlock(&registry->lock);
	if (sandbox->instance && !moves && !box_is_dead(sandbox->instance->box))
		return 0;
	enum loss loss =
		sandbox->instance && box_ops(sandbox->instance->box)->is_remote ? LOSS_REMOTE : LOSS_CRASH;
	if (moves)
		loss = LOSS_MOVE;
	*ended = instance_end(sandbox, loss);

	g_mutex_lock(&registry->lock);
	bool closing = registry->closing;
	registry->counts.rebuilt += !closing;
	const char *cause = sandbox->loss == LOSS_MOVE ? "move" : *ended ? "crash" : "restart";
	g_mutex_unlock(&registry->lock);
	if (closing)
		return fail_shutting_down(error);
	log_at(*ended && !moves ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "sandbox_rebuilding",
	       log_text("sandbox", sandbox->id), log_text("cause", cause));
	return instance_begin_again(sandbox, error);
}

void *instance_data_get(const struct sandbox_use *use, const struct instance_data_kind *kind)
{
	GArray *all = use->instance->data;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&use->instance->lock);
	for (unsigned i = 0; i < all->len; i++)
		if (g_array_index(all, struct instance_data, i).kind == kind)
			return g_array_index(all, struct instance_data, i).value;
	struct instance_data data = { kind, kind->create() };
	g_array_append_val(all, data);
	return data.value;
}
