#include <string.h>

#include "base/state_dir.h"
#include "engine/supply/provision.h"
#include "sandbox/core/internal.h"
#include "sandbox/core/shared_specs.h"
#include "util/log.h"
#include "util/tokens.h"

enum {
	MAX_SPEC_BYTES = 8 << 20,
	LEAST_RENEWAL_MS = 60000, /* so that whoever woke a sandbox can use it */
};

const char *const sandbox_state_names[SANDBOX_DELETED + 1] = { NULL, "running", "stopped", "paused",
							       "deleted" };

struct sandbox *sandbox_new(struct registry *registry, const struct sandbox_spec *spec)
{
	struct sandbox *sandbox = g_atomic_rc_box_new0(struct sandbox);
	sandbox->registry = registry;
	sandbox->record.spec = spec_share(spec);
	g_cond_init(&sandbox->turn.changed);
	g_mutex_init(&sandbox->saved_contexts_lock);
	return sandbox;
}

static void sandbox_clear(void *pointer)
{
	struct sandbox *sandbox = pointer;
	spec_release(sandbox->record.spec);
	attempt_log_clear(&sandbox->attempts);
	g_cond_clear(&sandbox->turn.changed);
	g_mutex_clear(&sandbox->saved_contexts_lock);
	g_free(sandbox->name);
	g_free(sandbox->idempotency_key);
	g_free(sandbox->order_digest);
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
	return g_build_filename(sandbox->registry->engine->state_dir, KEPT_FOLDER, sandbox->id, NULL);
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
		.active_us = sandbox->visits ? g_get_real_time() : sandbox->active_us,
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

/* Memory follows the store, so that a failed write changes nothing. */
static int commit(struct sandbox *sandbox, struct record record, struct error *error)
{
	if (record_write(sandbox, &record, error) < 0)
		return -1;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	sandbox->record = record;
	return 0;
}

int sandbox_commit_state(struct sandbox *sandbox, enum sandbox_state state, struct error *error)
{
	struct record record = sandbox->record;
	record.state = state;
	/* A lifetime that does not delete is of one spell of running. */
	if (record.spec->on_expiry != EXPIRY_DELETE)
		record.expires_us =
			state == SANDBOX_RUNNING && record.spec->lifetime_ms
				? g_get_real_time() + MAX(record.spec->lifetime_ms, LEAST_RENEWAL_MS) * 1000
				: 0;
	return commit(sandbox, record, error);
}

void sandbox_touch(struct sandbox *sandbox)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	sandbox->active_us = g_get_real_time();
}

static int read_changes(struct sandbox_spec *spec, json_t *changes, struct error *error)
{
	g_autoptr(json_t) rest = json_deep_copy(changes);
	json_t *env = json_object_get(rest, "env");
	const char *name;
	json_t *value;
	void *next;
	json_object_foreach_safe(env, next, name, value) {
		if (!json_is_null(value) || strchr(name, '='))
			continue;
		spec->env = g_environ_unsetenv(spec->env, name);
		json_object_del(env, name);
	}
	return fields_read(rest, &(struct field_set){ sandbox_spec_fields, spec }, 1, error);
}

/*
 * Variables merge, so changes that are each within bounds could add up to a record that cannot be read back.
 */
static int check_whole(const struct sandbox_spec *spec, struct error *error)
{
	g_autoptr(json_t) fields = sandbox_spec_to_json(spec);
	if (json_dumpb(fields, NULL, 0, JSON_COMPACT) > MAX_SPEC_BYTES)
		return fail(error, ERROR_TOO_LARGE, "`env` would grow past %d MiB", MAX_SPEC_BYTES >> 20);
	cleanup_spec struct sandbox_spec again = sandbox_spec_copy(&sandbox_spec_defaults);
	return fields_read(fields, &(struct field_set){ sandbox_spec_fields, &again }, 1, error);
}

int spec_read_changes(const struct sandbox *sandbox, struct sandbox_spec *spec, json_t *changes,
		      struct error *error)
{
	g_autofree char *snapshot = g_strdup(spec->snapshot);
	g_autofree char *image = g_strdup(spec->image);
	if (read_changes(spec, changes, error) < 0 || check_whole(spec, error) < 0)
		return -1;
	if (g_strcmp0(snapshot, spec->snapshot) != 0)
		return fail(error, ERROR_INVALID,
			    "`snapshot` is for a new sandbox; roll this one back instead");
	if (g_strcmp0(image, spec->image) != 0)
		return fail(error, ERROR_INVALID, "`image` cannot change, since the files were made on it");
	if (!json_object_get(changes, "volumes"))
		return 0;
	return provision_resolve_volumes(sandbox->registry->engine, sandbox->tenant, spec, error);
}

static int check_live_changes(const struct sandbox_spec *before, const struct sandbox_spec *after,
			      struct error *error)
{
	static const char *const live[] = {
		"labels",      "env",       "language",        "lifetime",         "idle_timeout",
		"network",     "allow",     "package_indexes", "public",           "workdir",
		"annotations", "on_expiry", "auto_resume",     "stopped_lifetime", "ephemeral",
		"on_idle",     NULL
	};
	g_autoptr(json_t) old = sandbox_spec_to_json(before);
	g_autoptr(json_t) new = sandbox_spec_to_json(after);
	for (const struct field *field = sandbox_spec_fields; field->name; field++) {
		const json_t *was = json_object_get(old, field->name);
		const json_t *is = json_object_get(new, field->name);
		if (!g_strv_contains(live, field->name) && was != is && !json_equal(was, is))
			return fail(error, ERROR_CONFLICT,
				    "`%s` can change only while the sandbox is stopped", field->name);
	}
	return 0;
}

int sandbox_update(struct sandbox *sandbox, json_t *changes, struct error *error)
{
	cleanup_turn struct sandbox *turn = turn_take(sandbox);
	struct record record = sandbox->record;
	const struct sandbox_spec *before = record.spec;
	if (record.state == SANDBOX_DELETED)
		return fail_no_sandbox(sandbox->id, error);
	cleanup_spec struct sandbox_spec spec = sandbox_spec_copy(before);
	if (spec_read_changes(sandbox, &spec, changes, error) < 0 ||
	    ceilings_check(sandbox->registry, &spec.limits, &before->limits, error) < 0 ||
	    spec_check_room(&spec, before, error) < 0 ||
	    (record.state != SANDBOX_STOPPED && check_live_changes(before, &spec, error) < 0))
		return -1;

	if ((json_object_get(changes, "network") || json_object_get(changes, "allow")) &&
	    network_check(sandbox->registry->engine->network, &spec, error) < 0)
		return -1;

	if (json_is_number(json_object_get(changes, "lifetime")))
		record.expires_us = spec.lifetime_ms ? g_get_real_time() + spec.lifetime_ms * 1000 : 0;
	record.spec = spec_share(&spec);
	sandbox_touch(sandbox);
	int status = instance_set_network(sandbox, &spec, error) < 0 ? -1 : commit(sandbox, record, error);
	if (status < 0)
		instance_set_network(sandbox, before, &(struct error){ 0 });
	spec_release(status < 0 ? record.spec : before);
	return status;
}

int sandbox_stop_in_turn(struct sandbox *sandbox, struct instance **ended, struct error *error)
{
	if (sandbox->record.state == SANDBOX_DELETED)
		return fail_no_sandbox(sandbox->id, error);
	if (sandbox->record.state == SANDBOX_STOPPED)
		return 0;
	if (sandbox->record.spec->ephemeral)
		return sandbox_delete_in_turn(sandbox, ended, error);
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
	cleanup_turn struct sandbox *turn = turn_take(sandbox);
	return sandbox_stop_in_turn(sandbox, &ended, error);
}

int sandbox_start(struct sandbox *sandbox, struct error *error)
{
	cleanup_instance struct instance *ended = NULL;
	cleanup_turn struct sandbox *turn = turn_take(sandbox);
	if (sandbox->record.state != SANDBOX_STOPPED)
		return sandbox_resume_in_turn(sandbox, error);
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

int sandbox_delete_in_turn(struct sandbox *sandbox, struct instance **ended, struct error *error)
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

	/* A row without its folder is no sandbox, and the next start clears it. */
	if (record_erase(registry, sandbox->id, error) < 0)
		log_warning("record_left", log_text("sandbox", sandbox->id),
			    log_text("error", error->message));
	log_info("sandbox_deleted", log_text("sandbox", sandbox->id));
	return 0;
}

int sandbox_delete(struct sandbox *sandbox, struct error *error)
{
	cleanup_instance struct instance *ended = NULL;
	cleanup_turn struct sandbox *turn = turn_seize(sandbox, LOSS_DELETE);
	return sandbox_delete_in_turn(sandbox, &ended, error);
}
