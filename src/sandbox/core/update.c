/* Changing a sandbox's settings. */
#include <string.h>

#include "engine/supply/provision.h"
#include "sandbox/core/shared_specs.h"
#include "sandbox/core/state.h"

enum {
	MAX_SPEC_BYTES = 8 << 20
};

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
static int check_merged_spec(const struct sandbox_spec *spec, struct error *error)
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
	if (read_changes(spec, changes, error) < 0 || check_merged_spec(spec, error) < 0)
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

/* Refuses a change to any field that is built into the box. */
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
	cleanup_operation_lock struct sandbox *held = operation_lock_take(sandbox);
	struct record record = sandbox->record;
	const struct sandbox_spec *before = record.spec;
	if (record.state == SANDBOX_DELETED)
		return fail_no_sandbox(sandbox->id, error);
	cleanup_spec struct sandbox_spec spec = sandbox_spec_copy(before);
	if (spec_read_changes(sandbox, &spec, changes, error) < 0 ||
	    ceilings_check(sandbox->registry, &spec.limits, &before->limits, error) < 0 ||
	    spec_check_memory(&spec, before, error) < 0 ||
	    (record.state != SANDBOX_STOPPED && check_live_changes(before, &spec, error) < 0))
		return -1;

	if ((json_object_get(changes, "network") || json_object_get(changes, "allow")) &&
	    network_check(sandbox->registry->engine->network, &spec, error) < 0)
		return -1;

	if (json_is_number(json_object_get(changes, "lifetime")))
		record.expires_us = spec.lifetime_ms ? g_get_real_time() + spec.lifetime_ms * 1000 : 0;
	record.spec = spec_share(&spec);
	sandbox_touch(sandbox);
	int status =
		instance_set_network(sandbox, &spec, error) < 0 ? -1 : record_commit(sandbox, record, error);
	if (status < 0)
		instance_set_network(sandbox, before, &(struct error){ 0 });
	spec_release(status < 0 ? record.spec : before);
	return status;
}
