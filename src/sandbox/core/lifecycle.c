/*
 * A sandbox's changes of state: pausing, resuming, stopping, starting and deleting. The paused state is
 * stored, but the processes' memory is not: after a restart of the server, a resumed sandbox gets a new box.
 */
#include "sandbox/core/state.h"
#include "util/log.h"

enum {
	LEAST_RENEWAL_MS = 60000 /* so that whoever woke a sandbox can use it */
};

int sandbox_commit_state(struct sandbox *sandbox, enum sandbox_state state, struct error *error)
{
	struct record record = sandbox->record;
	record.state = state;
	/* When expiry stops or pauses the sandbox, its lifetime starts over at each start. */
	if (record.spec->on_expiry != EXPIRY_DELETE)
		record.expires_us =
			state == SANDBOX_RUNNING && record.spec->lifetime_ms
				? g_get_real_time() + MAX(record.spec->lifetime_ms, LEAST_RENEWAL_MS) * 1000
				: 0;
	return record_commit(sandbox, record, error);
}

static int check_running_or_paused(const struct sandbox *sandbox, struct error *error)
{
	if (sandbox->record.state == SANDBOX_DELETED)
		return fail_no_sandbox(sandbox->id, error);
	if (sandbox->record.state == SANDBOX_STOPPED)
		return fail(error, ERROR_CONFLICT,
			    "sandbox %s is stopped, so it has no processes to pause or resume; start it",
			    sandbox->id);
	return 0;
}

int sandbox_pause_locked(struct sandbox *sandbox, struct error *error)
{
	if (sandbox->record.state != SANDBOX_RUNNING)
		return check_running_or_paused(sandbox, error);
	/* A frozen guest cannot report its usage, so read it now, to serve until the sandbox is resumed. */
	operation_lock_set_awaiting_guest(sandbox, true);
	if (sandbox->instance)
		usage_refresh(sandbox->instance, sandbox->record.spec->limits.cpu_millis);
	operation_lock_set_awaiting_guest(sandbox, false);
	if (instance_freeze(sandbox, error) < 0)
		return fail_context(error, "pause sandbox %s", sandbox->id);
	if (sandbox_commit_state(sandbox, SANDBOX_PAUSED, error) < 0) {
		box_thaw(&sandbox->freeze);
		return -1;
	}
	log_info("sandbox_paused", log_text("sandbox", sandbox->id));
	return 0;
}

int sandbox_resume_locked(struct sandbox *sandbox, struct error *error)
{
	sandbox_touch(sandbox);
	if (sandbox->record.state != SANDBOX_PAUSED)
		return check_running_or_paused(sandbox, error);
	if (sandbox_commit_state(sandbox, SANDBOX_RUNNING, error) < 0)
		return -1;
	box_thaw(&sandbox->freeze);
	log_info("sandbox_resumed", log_text("sandbox", sandbox->id));
	return 0;
}

int sandbox_pause(struct sandbox *sandbox, struct error *error)
{
	cleanup_operation_lock struct sandbox *held = operation_lock_take(sandbox);
	return sandbox_pause_locked(sandbox, error);
}

int sandbox_resume(struct sandbox *sandbox, struct error *error)
{
	cleanup_operation_lock struct sandbox *held = operation_lock_take(sandbox);
	return sandbox_resume_locked(sandbox, error);
}

int sandbox_stop_locked(struct sandbox *sandbox, struct instance **ended, struct error *error)
{
	if (sandbox->record.state == SANDBOX_DELETED)
		return fail_no_sandbox(sandbox->id, error);
	if (sandbox->record.state == SANDBOX_STOPPED)
		return 0;
	if (sandbox->record.spec->ephemeral)
		return sandbox_delete_locked(sandbox, ended, error);
	if (sandbox->record.spec->stopped_lifetime_ms)
		sandbox_touch(sandbox);
	if (sandbox_commit_state(sandbox, SANDBOX_STOPPED, error) < 0)
		return -1;
	*ended = instance_end(sandbox, LOSS_STOP);
	capacity_release(sandbox->registry);
	log_info("sandbox_stopped", log_text("sandbox", sandbox->id));
	return 0;
}

int sandbox_stop(struct sandbox *sandbox, struct error *error)
{
	cleanup_instance struct instance *ended = NULL;
	cleanup_operation_lock struct sandbox *held = operation_lock_take(sandbox);
	return sandbox_stop_locked(sandbox, &ended, error);
}

int sandbox_start(struct sandbox *sandbox, struct error *error)
{
	cleanup_instance struct instance *ended = NULL;
	cleanup_operation_lock struct sandbox *held = operation_lock_take(sandbox);
	if (sandbox->record.state != SANDBOX_STOPPED)
		return sandbox_resume_locked(sandbox, error);
	sandbox_touch(sandbox);
	if (capacity_take(sandbox->registry, error) < 0)
		return -1;
	if (instance_begin_again(sandbox, error) < 0 ||
	    sandbox_commit_state(sandbox, SANDBOX_RUNNING, error) < 0) {
		ended = instance_end(sandbox, LOSS_STOP);
		capacity_release(sandbox->registry);
		return -1;
	}
	log_info("sandbox_started", log_text("sandbox", sandbox->id));
	return 0;
}

static void set_state(struct sandbox *sandbox, enum sandbox_state state)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	sandbox->record.state = state;
}

int sandbox_delete_locked(struct sandbox *sandbox, struct instance **ended, struct error *error)
{
	struct registry *registry = sandbox->registry;
	struct backend *backend = registry->engine->backend;
	enum sandbox_state before = sandbox->record.state;
	if (before == SANDBOX_DELETED)
		return fail_no_sandbox(sandbox->id, error);

	set_state(sandbox, SANDBOX_DELETED);
	*ended = instance_end(sandbox, LOSS_DELETE);
	if (backend->ops->forget(backend, sandbox->id, error) < 0) {
		set_state(sandbox, before);
		return -1;
	}
	g_mutex_lock(&registry->lock);
	registry_remove(registry, sandbox);
	g_mutex_unlock(&registry->lock);
	if (before != SANDBOX_STOPPED)
		capacity_release(registry);

	/* A row without its folder is no sandbox, and the server's next start clears it. */
	if (record_erase(registry, sandbox->id, error) < 0)
		log_warning("record_left", log_text("sandbox", sandbox->id),
			    log_text("error", error->message));
	log_info("sandbox_deleted", log_text("sandbox", sandbox->id));
	return 0;
}

int sandbox_delete(struct sandbox *sandbox, struct error *error)
{
	cleanup_instance struct instance *ended = NULL;
	cleanup_operation_lock struct sandbox *held = operation_lock_preempt(sandbox, LOSS_DELETE);
	return sandbox_delete_locked(sandbox, &ended, error);
}
