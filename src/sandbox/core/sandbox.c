#include "sandbox/core/sandbox.h"

#include "base/state_dir.h"
#include "sandbox/core/shared_specs.h"
#include "sandbox/core/state.h"
#include "util/tokens.h"

const char *const sandbox_state_names[SANDBOX_DELETED + 1] = { NULL, "running", "stopped", "paused",
							       "deleted" };

struct sandbox *sandbox_new(struct registry *registry, const struct sandbox_spec *spec)
{
	struct sandbox *sandbox = g_atomic_rc_box_new0(struct sandbox);
	sandbox->registry = registry;
	sandbox->record.spec = spec_share(spec);
	g_cond_init(&sandbox->operation_lock.changed);
	g_mutex_init(&sandbox->saved_contexts_lock);
	return sandbox;
}

static void sandbox_clear(void *pointer)
{
	struct sandbox *sandbox = pointer;
	spec_release(sandbox->record.spec);
	attempt_log_clear(&sandbox->attempts);
	g_cond_clear(&sandbox->operation_lock.changed);
	g_mutex_clear(&sandbox->saved_contexts_lock);
	g_free(sandbox->name);
	g_free(sandbox->idempotency_key);
	g_free(sandbox->params_digest);
}

struct sandbox *sandbox_ref(struct sandbox *sandbox)
{
	return g_atomic_rc_box_acquire(sandbox);
}

void sandbox_unref(struct sandbox *sandbox)
{
	if (sandbox)
		g_atomic_rc_box_release_full(sandbox, sandbox_clear);
}

const char *sandbox_id(const struct sandbox *sandbox)
{
	return sandbox->id;
}

const char *sandbox_name(const struct sandbox *sandbox)
{
	return sandbox->name;
}

uint64_t sandbox_tenant(const struct sandbox *sandbox)
{
	return sandbox->tenant;
}

char *sandbox_folder(const struct sandbox *sandbox)
{
	return g_build_filename(sandbox->registry->engine->state_dir, SANDBOXES_FOLDER, sandbox->id, NULL);
}

int fail_no_sandbox(const char *id, struct error *error)
{
	return fail(error, ERROR_NOT_FOUND,
		    "no sandbox %.64s: it was deleted, its lifetime ended, or it never was", id);
}

struct sandbox_status sandbox_status(struct sandbox *sandbox)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	return (struct sandbox_status){
		.state = sandbox->record.state,
		.spec = sandbox_spec_copy(sandbox->record.spec),
		.created_us = sandbox->created_us,
		.active_us = sandbox->uses ? g_get_real_time() : sandbox->active_us,
		.expires_us = sandbox->record.expires_us,
	};
}

json_t *sandbox_to_json(struct sandbox *sandbox)
{
	struct sandbox_status status = sandbox_status(sandbox);
	/* clang-format off */
	json_t *object = json_pack("{ss ss? ss so so so}",
		"id", sandbox->id,
		"name", sandbox->name,
		"state", sandbox_state_names[status.state],
		"created_at", time_to_json(status.created_us),
		"active_at", time_to_json(status.active_us),
		"expires_at", time_to_json(status.expires_us));
	/* clang-format on */
	json_object_update_new(object, sandbox_spec_to_json(&status.spec));
	sandbox_spec_clear(&status.spec);
	return object;
}

void sandbox_touch(struct sandbox *sandbox)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	sandbox->active_us = g_get_real_time();
}
