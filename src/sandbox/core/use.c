#include "sandbox/core/use.h"

#include "engine/supply/restore_packages.h"
#include "sandbox/core/shared_specs.h"
#include "sandbox/core/state.h"

struct sandbox_use sandbox_use_copy(const struct sandbox_use *use)
{
	g_atomic_rc_box_acquire(use->instance);
	g_atomic_rc_box_acquire((void *)use->view.spec);
	sandbox_ref(use->sandbox);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&use->sandbox->registry->lock);
	use->sandbox->uses++;
	use->sandbox->active_us = g_get_real_time();
	struct sandbox_use copy = *use;
	copy.is_call = false;
	return copy;
}

struct sandbox_use instance_use(struct sandbox *sandbox)
{
	return sandbox_use_copy(&(struct sandbox_use){
		.view = { .box = sandbox->instance->box,
			  .spec = sandbox->record.spec,
			  .run_settings = &sandbox->registry->engine->run_settings,
			  .tenant = sandbox->tenant },
		.sandbox = sandbox,
		.instance = sandbox->instance,
	});
}

static int use_live_instance(struct sandbox_use *use, struct sandbox *sandbox, struct error *error)
{
	cleanup_instance struct instance *ended = NULL;
	cleanup_operation_lock struct sandbox *held = operation_lock_take(sandbox);
	if (sandbox->record.state == SANDBOX_DELETED)
		return fail_no_sandbox(sandbox->id, error);
	if (sandbox->record.state == SANDBOX_STOPPED)
		return fail(
			error, ERROR_CONFLICT,
			"sandbox %s is stopped, on request or by its idle timeout; start it to use it again",
			sandbox->id);
	if (sandbox->record.state == SANDBOX_PAUSED && sandbox->record.spec->auto_resume &&
	    sandbox_resume_locked(sandbox, error) < 0)
		return -1;
	if (sandbox->record.state == SANDBOX_PAUSED)
		return fail(error, ERROR_CONFLICT, "sandbox %s is paused; resume it to use it again",
			    sandbox->id);
	if (instance_ensure_live(sandbox, &ended, error) < 0)
		return -1;

	*use = instance_use(sandbox);
	use->is_call = true;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	use->instance->calls++;
	return 0;
}

/*
 * The first use of an instance installs again the packages that a remote box had, and later uses wait for
 * that. It can take minutes, so it is a run like any other: it does not hold the operation lock, and ends
 * with the box. Returns whether this use waited and the instance was ended on purpose meanwhile, in which
 * case the caller begins again.
 */
static bool restore_packages_once(const struct sandbox_use *use)
{
	struct instance *instance = use->instance;
	g_mutex_lock(&instance->lock);
	bool waits = instance->packages != PACKAGES_READY;
	if (instance->packages == PACKAGES_TO_RESTORE) {
		instance->packages = PACKAGES_RESTORING;
		g_mutex_unlock(&instance->lock);
		restore_packages(&use->view, &(struct run_io){ RUN_IO_INIT }, &instance->attempts);
		g_mutex_lock(&instance->lock);
		instance->packages = PACKAGES_READY;
		g_cond_broadcast(&instance->packages_restored);
	}
	while (instance->packages != PACKAGES_READY)
		g_cond_wait(&instance->packages_restored, &instance->lock);
	g_mutex_unlock(&instance->lock);
	if (!waits)
		return false;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&instance->registry->lock);
	return instance->ending != LOSS_NONE && instance->ending != LOSS_CRASH &&
	       instance->ending != LOSS_REMOTE;
}

int sandbox_use_begin(struct sandbox_use *use, struct sandbox *sandbox, struct error *error)
{
	while (use_live_instance(use, sandbox, error) == 0) {
		if (!restore_packages_once(use))
			return 0;
		sandbox_use_end(use);
	}
	return -1;
}

void sandbox_use_end(struct sandbox_use *use)
{
	/* Freeing the instance may free whatever holds @use. */
	struct sandbox_use over = *use;
	*use = (struct sandbox_use){ 0 };
	if (!over.sandbox)
		return;
	g_mutex_lock(&over.sandbox->registry->lock);
	over.sandbox->uses--;
	over.instance->calls -= over.is_call;
	over.sandbox->active_us = g_get_real_time();
	g_mutex_unlock(&over.sandbox->registry->lock);
	spec_release(over.view.spec);
	sandbox_unref(over.sandbox);
	instance_unref(over.instance);
}

struct engine *sandbox_use_engine(const struct sandbox_use *use)
{
	return use->sandbox->registry->engine;
}

bool sandbox_use_follows_loss(const struct sandbox_use *use)
{
	return use->instance->follows_loss;
}
