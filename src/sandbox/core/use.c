/* Lives and visits. */
#include <errno.h>

#include "backend/process.h"
#include "engine/supply/restore_packages.h"
#include "sandbox/core/internal.h"
#include "util/log.h"

struct resident {
	const struct resident_kind *kind;
	void *value;
};

static void life_clear(void *pointer)
{
	struct life *life = pointer;
	for (unsigned i = life->residents->len; i-- > 0;) {
		const struct resident *resident = &g_array_index(life->residents, struct resident, i);
		resident->kind->free(resident->value);
	}
	g_array_unref(life->residents);
	trail_clear(&life->trail);
	g_cond_clear(&life->packages_restored);
	g_mutex_clear(&life->lock);
	box_ops(life->box)->destroy(life->box);

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&life->registry->lock);
	if (--life->registry->lives == 0)
		g_cond_broadcast(&life->registry->changed);
}

void life_unref(struct life *life)
{
	if (life)
		g_atomic_rc_box_release_full(life, life_clear);
}

/* A box on the sandbox's kept files, or on new ones, which are @files if that is not NULL. */
static struct box *build_box(struct sandbox *sandbox, bool is_new, const struct draft *files,
			     struct error *error)
{
	struct engine *engine = sandbox->registry->engine;
	const struct sandbox_spec *spec = sandbox->record.spec;
	struct trail *trail = &sandbox->trail;
	if (!is_new)
		return engine_reopen_box(engine, spec, sandbox->tenant, sandbox->id, trail, error);
	struct box *box = files ? engine_box_draft(engine, spec, sandbox->tenant, files, trail, error)
				: engine_take_box(engine, spec, sandbox->tenant, WARM_NONE, trail, error);
	if (!box || box_ops(box)->keep(box, sandbox->id, error) == 0)
		return box;
	box_ops(box)->destroy(box);
	return NULL;
}

static int life_begin(struct sandbox *sandbox, bool is_new, const struct draft *files, struct error *error)
{
	struct registry *registry = sandbox->registry;
	if (turn_lend(sandbox, error) < 0)
		return -1;
	struct box *box = build_box(sandbox, is_new, files, error);
	bool is_built =
		box && network_attach(registry->engine->network, box, sandbox->record.spec, error) == 0;
	if (turn_take_back(sandbox, error) < 0 || !is_built) {
		if (box) {
			box_ops(box)->end(box);
			box_ops(box)->destroy(box);
		}
		/* A delete's sweep may have met files that the box was still writing. */
		if (sandbox->record.state == SANDBOX_DELETED)
			registry->engine->backend->ops->sweep(registry->engine->backend);
		return -1;
	}
	struct life *life = g_atomic_rc_box_new0(struct life);
	life->registry = registry;
	life->box = box;
	life->follows_loss = sandbox->has_lived;
	life->residents = g_array_new(FALSE, FALSE, sizeof(struct resident));
	/* Files that are not new may have been another back end's. */
	life->packages =
		!is_new || files || sandbox->record.spec->snapshot ? PACKAGES_TO_RESTORE : PACKAGES_READY;
	g_mutex_init(&life->lock);
	g_cond_init(&life->packages_restored);

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	registry->lives++;
	sandbox->life = life;
	sandbox->has_lived = true;
	return 0;
}

int life_begin_new(struct sandbox *sandbox, const struct draft *files, struct error *error)
{
	if (life_begin(sandbox, true, files, error) == 0)
		return 0;
	bool files_exist = sandbox->registry->shared_id[0] && error->number == EEXIST;
	return files_exist ? life_begin_again(sandbox, error) : -1;
}

int life_begin_again(struct sandbox *sandbox, struct error *error)
{
	return life_begin(sandbox, false, NULL, error) < 0
		       ? fail_context(error, "start sandbox %s", sandbox->id)
		       : 0;
}

int life_set_network(struct sandbox *sandbox, const struct sandbox_spec *spec, struct error *error)
{
	struct network *network = sandbox->registry->engine->network;
	return sandbox->life ? network_attach(network, sandbox->life->box, spec, error) : 0;
}

void life_save_remote_files(struct sandbox *sandbox)
{
	struct box *box = sandbox->life ? sandbox->life->box : NULL;
	if (!box || !box_ops(box)->settle || sandbox->frost.box)
		return;
	g_autofree char *note = NULL;
	turn_set_awaiting_guest(sandbox, true);
	box_ops(box)->settle(box, &note, &(struct error){ 0 });
	turn_set_awaiting_guest(sandbox, false);
}

struct life *life_end(struct sandbox *sandbox, enum loss loss)
{
	struct life *life = sandbox->life;
	if (loss == LOSS_STOP || loss == LOSS_RESTART || loss == LOSS_MOVE)
		life_save_remote_files(sandbox);
	g_mutex_lock(&sandbox->registry->lock);
	sandbox->life = NULL;
	/* The other losses say that the files are kept, so none replaces a rollback that is yet to be told.
	 */
	if (loss == LOSS_ROLLBACK || (life && sandbox->loss != LOSS_ROLLBACK))
		sandbox->loss = loss;
	if (life && !life->ending)
		life->ending = loss;
	g_mutex_unlock(&sandbox->registry->lock);
	if (!life)
		return NULL;
	box_ops(life->box)->end(life->box);
	box_thaw(&sandbox->frost);
	return life;
}

struct life *life_ref_present(struct sandbox *sandbox)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	return sandbox->life ? g_atomic_rc_box_acquire(sandbox->life) : NULL;
}

static bool is_listed(const GArray *pids, pid_t pid)
{
	for (unsigned i = 0; i < pids->len; i++)
		if (g_array_index(pids, pid_t, i) == pid)
			return true;
	return false;
}

/* An interpreter's standby is known by being in its session and blocking every signal. */
static bool is_waiting(const struct census *census, const struct census_entry *process, const GArray *waiting)
{
	for (const struct census_entry *other = census->processes; other < census->processes + census->count;
	     other++) {
		bool stands_by = process->blocks_all_signals && process->session == other->session;
		if ((other == process || stands_by) && is_listed(waiting, other->pid))
			return true;
	}
	return false;
}

struct survey life_survey(struct life *life)
{
	struct census census;
	struct error error;
	/* A guest that lives but does not answer may be starved by the very work in question. */
	if (box_take_census(life->box, &census, &error) < 0)
		return (struct survey){ .has_work = !box_is_dead(life->box) };

	g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(pid_t));
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&life->lock);
	for (unsigned i = 0; i < life->residents->len; i++) {
		const struct resident *resident = &g_array_index(life->residents, struct resident, i);
		if (resident->kind->list_waiting)
			resident->kind->list_waiting(resident->value, waiting);
	}
	struct survey survey = { .has_work = census.count == CENSUS_MAX_PROCESSES };
	for (unsigned i = 0; i < census.count; i++) {
		survey.has_work |= !is_waiting(&census, &census.processes[i], waiting);
		survey.cpu_us += census.processes[i].cpu_us;
	}
	return survey;
}

bool life_should_move(const struct sandbox *sandbox)
{
	const struct life *life = sandbox->life;
	return life && !life->calls && sandbox->record.state == SANDBOX_RUNNING &&
	       box_ops(life->box)->is_ending && box_ops(life->box)->is_ending(life->box);
}

static int revive(struct sandbox *sandbox, struct life **ended, struct error *error)
{
	struct registry *registry = sandbox->registry;
	g_mutex_lock(&registry->lock);
	bool moves = life_should_move(sandbox);
	g_mutex_unlock(&registry->lock);
	if (sandbox->life && !moves && !box_is_dead(sandbox->life->box))
		return 0;
	enum loss loss = sandbox->life && box_ops(sandbox->life->box)->is_remote ? LOSS_REMOTE : LOSS_CRASH;
	if (moves)
		loss = LOSS_MOVE;
	*ended = life_end(sandbox, loss);

	g_mutex_lock(&registry->lock);
	bool closing = registry->closing;
	registry->counts.rebuilt += !closing;
	const char *cause = sandbox->loss == LOSS_MOVE ? "move" : *ended ? "crash" : "restart";
	g_mutex_unlock(&registry->lock);
	if (closing)
		return fail_shutting_down(error);
	log_at(*ended && !moves ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "sandbox_rebuilding",
	       log_text("sandbox", sandbox->id), log_text("cause", cause));
	return life_begin_again(sandbox, error);
}

struct visit visit_copy(const struct visit *visit)
{
	g_atomic_rc_box_acquire(visit->life);
	g_atomic_rc_box_acquire((void *)visit->site.spec);
	sandbox_ref(visit->sandbox);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&visit->sandbox->registry->lock);
	visit->sandbox->visits++;
	visit->sandbox->active_us = g_get_real_time();
	struct visit copy = *visit;
	copy.is_call = false;
	return copy;
}

struct visit life_visit(struct sandbox *sandbox)
{
	return visit_copy(&(struct visit){
		.site = { .box = sandbox->life->box,
			  .spec = sandbox->record.spec,
			  .interpreters = &sandbox->registry->engine->interpreters,
			  .tenant = sandbox->tenant },
		.sandbox = sandbox,
		.life = sandbox->life,
	});
}

static int enter_life(struct visit *visit, struct sandbox *sandbox, struct error *error)
{
	cleanup_life struct life *ended = NULL;
	cleanup_turn struct sandbox *turn = turn_take(sandbox);
	if (sandbox->record.state == SANDBOX_DELETED)
		return fail_no_sandbox(sandbox->id, error);
	if (sandbox->record.state == SANDBOX_STOPPED)
		return fail(
			error, ERROR_CONFLICT,
			"sandbox %s is stopped, on request or by its idle timeout; start it to use it again",
			sandbox->id);
	if (sandbox->record.state == SANDBOX_PAUSED && sandbox->record.spec->auto_resume &&
	    sandbox_resume_in_turn(sandbox, error) < 0)
		return -1;
	if (sandbox->record.state == SANDBOX_PAUSED)
		return fail(error, ERROR_CONFLICT, "sandbox %s is paused; resume it to use it again",
			    sandbox->id);
	if (revive(sandbox, &ended, error) < 0)
		return -1;

	*visit = life_visit(sandbox);
	visit->is_call = true;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	visit->life->calls++;
	return 0;
}

/*
 * The first visitor to a life installs again the packages of a remote, and later ones wait for that. It can
 * take minutes, so it is a run like any other: it holds no turn, and ends with the box. Returns whether this
 * visitor waited, and the life was ended meanwhile.
 */
static bool restore_packages(const struct visit *visit)
{
	struct life *life = visit->life;
	g_mutex_lock(&life->lock);
	bool waits = life->packages != PACKAGES_READY;
	if (life->packages == PACKAGES_TO_RESTORE) {
		life->packages = PACKAGES_RESTORING;
		g_mutex_unlock(&life->lock);
		arrival_catch_up(&visit->site, &(struct run_io){ RUN_IO_INIT }, &life->trail);
		g_mutex_lock(&life->lock);
		life->packages = PACKAGES_READY;
		g_cond_broadcast(&life->packages_restored);
	}
	while (life->packages != PACKAGES_READY)
		g_cond_wait(&life->packages_restored, &life->lock);
	g_mutex_unlock(&life->lock);
	if (!waits)
		return false;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&life->registry->lock);
	return life->ending != LOSS_NONE && life->ending != LOSS_CRASH && life->ending != LOSS_REMOTE;
}

int visit_begin(struct visit *visit, struct sandbox *sandbox, struct error *error)
{
	while (enter_life(visit, sandbox, error) == 0) {
		if (!restore_packages(visit))
			return 0;
		visit_end(visit);
	}
	return -1;
}

void visit_end(struct visit *visit)
{
	/* Freeing the life may free whatever holds @visit. */
	struct visit over = *visit;
	*visit = (struct visit){ 0 };
	if (!over.sandbox)
		return;
	g_mutex_lock(&over.sandbox->registry->lock);
	over.sandbox->visits--;
	over.life->calls -= over.is_call;
	over.sandbox->active_us = g_get_real_time();
	g_mutex_unlock(&over.sandbox->registry->lock);
	spec_release(over.site.spec);
	sandbox_unref(over.sandbox);
	life_unref(over.life);
}

void *visit_resident(const struct visit *visit, const struct resident_kind *kind)
{
	GArray *residents = visit->life->residents;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&visit->life->lock);
	for (unsigned i = 0; i < residents->len; i++)
		if (g_array_index(residents, struct resident, i).kind == kind)
			return g_array_index(residents, struct resident, i).value;
	struct resident resident = { kind, kind->create() };
	g_array_append_val(residents, resident);
	return resident.value;
}

struct engine *visit_engine(const struct visit *visit)
{
	return visit->sandbox->registry->engine;
}

bool visit_follows_loss(const struct visit *visit)
{
	return visit->life->follows_loss;
}
