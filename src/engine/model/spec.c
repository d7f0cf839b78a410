#include "engine/model/spec.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/layout.h"

#include "engine/model/volume_mounts.h"

#define AT(member) offsetof(struct sandbox_spec, member)

enum {
	MAX_ANNOTATION_BYTES = 64 << 10
};

static int read_folder(const struct field *field, json_t *value, void *target, struct error *error)
{
	if (json_is_string(value) && json_string_value(value)[0] != '/')
		return fail(error, ERROR_INVALID, "`%s` must be an absolute path", field->name);
	return read_string(field, value, target, error);
}

/*
 * Annotations merge with those already there, and a null removes one, so that a door can change its own
 * without touching another's.
 */
static int read_annotations(const struct field *field, json_t *value, void *target, struct error *error)
{
	g_autoptr(json_t) merged = json_copy(*(json_t **)target) ?: json_object();
	const char *name;
	json_t *annotation;
	json_object_foreach(value, name, annotation)
		if (json_is_null(annotation))
			json_object_del(merged, name);
		else
			json_object_set(merged, name, annotation);
	cleanup_free char *text = json_is_object(value) ? json_dumps(merged, JSON_COMPACT) : NULL;
	if (!text || strlen(text) > MAX_ANNOTATION_BYTES || strstr(text, "\\u0000"))
		return fail(error, ERROR_INVALID, "`%s` must be an object of at most %d KiB, without NUL",
			    field->name, MAX_ANNOTATION_BYTES >> 10);
	return read_json(field, merged, target, error);
}

static const char *const expiry_names[EXPIRY_COUNT] = { "delete", "stop", "pause" };

static int read_expiry(const struct field *field, json_t *value, void *target, struct error *error)
{
	for (enum expiry each = EXPIRY_DELETE; json_is_string(value) && each < EXPIRY_COUNT; each++)
		if (g_ascii_strcasecmp(json_string_value(value), expiry_names[each]) == 0) {
			*(enum expiry *)target = each;
			return 0;
		}
	return fail(error, ERROR_INVALID, "`%s` must be delete, stop or pause", field->name);
}

static int read_on_idle(const struct field *field, json_t *value, void *target, struct error *error)
{
	const char *action = json_string_value(value) ?: "";
	if (g_ascii_strcasecmp(action, "stop") != 0 && g_ascii_strcasecmp(action, "pause") != 0)
		return fail(error, ERROR_INVALID, "`%s` must be stop or pause", field->name);
	*(bool *)target = g_ascii_strcasecmp(action, "pause") == 0;
	return 0;
}

const struct sandbox_spec sandbox_spec_defaults = {
	.language = LANGUAGE_PYTHON,
	.network = NETWORK_PACKAGES,
	.package_indexes = true,
	.limits = { .memory_bytes = 1ULL << 30,
		    .disk_bytes = 4ULL << 30,
		    .cpu_millis = 2000,
		    .processes = 512 },
};

const struct field sandbox_spec_fields[] = {
	{ "language", read_language, AT(language) },
	{ "image", read_string, AT(image) },
	{ "env", read_variables, AT(env) },
	{ "labels", read_labels, AT(labels) },
	{ "memory_mb", read_megabytes, AT(limits.memory_bytes), 8, 1 << 24 },
	{ "disk_mb", read_megabytes, AT(limits.disk_bytes), 1, 1 << 30 },
	{ "cpus", read_thousandths, AT(limits.cpu_millis), 0.05, 1024 },
	{ "processes", read_count, AT(limits.processes), 1, 1 << 20 },
	{ "network", read_network_mode, AT(network) },
	{ "allow", read_rules, AT(allow) },
	{ "package_indexes", read_boolean, AT(package_indexes) },
	{ "public", read_boolean, AT(public) },
	{ "workdir", read_folder, AT(workdir) },
	{ "annotations", read_annotations, AT(annotations) },
	{ "snapshot", read_string, AT(snapshot) },
	{ "volumes", read_volume_mounts, AT(volumes) },
	{ "idle_timeout", read_seconds, AT(idle_timeout_ms), 0, SPEC_LONGEST_TERM_S },
	{ "lifetime", read_seconds, AT(lifetime_ms), 0, SPEC_LONGEST_TERM_S },
	{ "on_expiry", read_expiry, AT(on_expiry) },
	{ "auto_resume", read_boolean, AT(auto_resume) },
	{ "stopped_lifetime", read_seconds, AT(stopped_lifetime_ms), 0, SPEC_LONGEST_TERM_S },
	{ "on_idle", read_on_idle, AT(pauses_when_idle) },
	{ "ephemeral", read_boolean, AT(ephemeral) },
	{ NULL },
};

struct sandbox_spec sandbox_spec_copy(const struct sandbox_spec *spec)
{
	struct sandbox_spec copy = *spec;
	copy.image = g_strdup(spec->image);
	copy.env = g_strdupv(spec->env);
	copy.snapshot = g_strdup(spec->snapshot);
	copy.volumes = json_deep_copy(spec->volumes);
	copy.allow = g_strdupv(spec->allow);
	copy.labels = json_deep_copy(spec->labels);
	copy.workdir = g_strdup(spec->workdir);
	copy.annotations = json_deep_copy(spec->annotations);
	return copy;
}

void sandbox_spec_clear(struct sandbox_spec *spec)
{
	g_clear_pointer(&spec->image, g_free);
	g_clear_pointer(&spec->env, g_strfreev);
	g_clear_pointer(&spec->snapshot, g_free);
	g_clear_pointer(&spec->volumes, json_decref);
	g_clear_pointer(&spec->allow, g_strfreev);
	g_clear_pointer(&spec->labels, json_decref);
	g_clear_pointer(&spec->workdir, g_free);
	g_clear_pointer(&spec->annotations, json_decref);
}

const char *sandbox_spec_workdir(const struct sandbox_spec *spec)
{
	return spec->workdir ? spec->workdir : SANDBOX_WORKSPACE;
}

static json_t *number_of(uint64_t value, uint64_t unit)
{
	return value % unit ? json_real((double)value / (double)unit)
			    : json_integer((json_int_t)(value / unit));
}

json_t *environment_to_json(char **variables)
{
	json_t *object = json_object();
	for (char **variable = variables; variable && *variable; variable++) {
		size_t name_length = strcspn(*variable, "=");
		json_object_setn_new(object, *variable, name_length,
				     text_or_null(*variable + name_length + 1));
	}
	return object;
}

json_t *sandbox_spec_to_json(const struct sandbox_spec *spec)
{
	json_t *allow = json_array();
	for (char **rule = spec->allow; rule && *rule; rule++)
		json_array_append_new(allow, json_string(*rule));
	/* clang-format off */
	return json_pack("{ss ss sb so so so so so so si ss so sb sb ss so so so so so so ss sb}",
		"language", spec->language->name,
		"on_expiry", expiry_names[spec->on_expiry],
		"auto_resume", spec->auto_resume,
		"image", text_or_null(spec->image),
		"env", environment_to_json(spec->env),
		"labels", spec->labels ? json_deep_copy(spec->labels) : json_object(),
		"memory_mb", number_of(spec->limits.memory_bytes, 1 << 20),
		"disk_mb", number_of(spec->limits.disk_bytes, 1 << 20),
		"cpus", number_of(spec->limits.cpu_millis, 1000),
		"processes", (int)spec->limits.processes,
		"network", network_mode_names[spec->network],
		"allow", allow,
		"package_indexes", spec->package_indexes,
		"public", spec->public,
		"workdir", sandbox_spec_workdir(spec),
		"annotations", spec->annotations ? json_deep_copy(spec->annotations) : json_object(),
		"snapshot", text_or_null(spec->snapshot),
		"volumes", spec->volumes ? json_deep_copy(spec->volumes) : json_array(),
		"idle_timeout", number_of((uint64_t)spec->idle_timeout_ms, 1000),
		"lifetime", number_of((uint64_t)spec->lifetime_ms, 1000),
		"stopped_lifetime", number_of((uint64_t)spec->stopped_lifetime_ms, 1000),
		"on_idle", spec->pauses_when_idle ? "pause" : "stop",
		"ephemeral", spec->ephemeral);
	/* clang-format on */
}
