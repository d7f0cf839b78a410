/* Pausing. The state is stored, but the memory is not: after a restart, resuming rebuilds the box. */
#include "sandbox/core/internal.h"
#include "util/log.h"

int instance_freeze(struct sandbox *sandbox, struct error *error)
{
	if (!sandbox->instance || box_is_dead(sandbox->instance->box))
		return turn_check(sandbox, error);
	turn_set_awaiting_guest(sandbox, true);
	int status = box_freeze(sandbox->instance->box, &sandbox->freeze, error);
	turn_set_awaiting_guest(sandbox, false);
	/* If a delete or a shutdown has ended the box, that is the better reason. */
	if (status < 0)
		turn_check(sandbox, error);
	return status;
}

static int check_has_seat(const struct sandbox *sandbox, struct error *error)
{
	if (sandbox->record.state == SANDBOX_DELETED)
		return fail_no_sandbox(sandbox->id, error);
	if (sandbox->record.state == SANDBOX_STOPPED)
		return fail(error, ERROR_CONFLICT,
			    "sandbox %s is stopped, so it has no processes to pause or resume; start it",
			    sandbox->id);
	return 0;
}

int sandbox_pause_in_turn(struct sandbox *sandbox, struct error *error)
{
	if (sandbox->record.state != SANDBOX_RUNNING)
		return check_has_seat(sandbox, error);
	/* A frozen guest gives no readings, so the last must do until it thaws. */
	turn_set_awaiting_guest(sandbox, true);
	if (sandbox->instance)
		usage_refresh(sandbox->instance, sandbox->record.spec->limits.cpu_millis);
	turn_set_awaiting_guest(sandbox, false);
	if (instance_freeze(sandbox, error) < 0)
		return fail_context(error, "pause sandbox %s", sandbox->id);
	if (sandbox_commit_state(sandbox, SANDBOX_PAUSED, error) < 0) {
		box_thaw(&sandbox->freeze);
		return -1;
	}
	log_info("sandbox_paused", log_text("sandbox", sandbox->id));
	return 0;
}

int sandbox_resume_in_turn(struct sandbox *sandbox, struct error *error)
{
	sandbox_touch(sandbox);
	if (sandbox->record.state != SANDBOX_PAUSED)
		return check_has_seat(sandbox, error);
	if (sandbox_commit_state(sandbox, SANDBOX_RUNNING, error) < 0)
		return -1;
	box_thaw(&sandbox->freeze);
	log_info("sandbox_resumed", log_text("sandbox", sandbox->id));
	return 0;
}

int sandbox_pause(struct sandbox *sandbox, struct error *error)
{
	cleanup_turn struct sandbox *turn = turn_take(sandbox);
	return sandbox_pause_in_turn(sandbox, error);
}

int sandbox_resume(struct sandbox *sandbox, struct error *error)
{
	cleanup_turn struct sandbox *turn = turn_take(sandbox);
	return sandbox_resume_in_turn(sandbox, error);
}
