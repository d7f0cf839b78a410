/* A sandbox as Daytona's API describes it. */
#include "api/daytona/daytona.h"
#include "server/serving.h"
#include "util/tokens.h"

enum {
	MINUTE_MS = 60000,
	DEFAULT_ARCHIVE_MINUTES = 7 * 24 * 60,
};

char *daytona_toolbox_url(const struct http_call *call)
{
	g_autofree char *origin = preview_origin(call);
	return g_strconcat(origin, DAYTONA_TOOLBOX, NULL);
}

/* The SDKs take only whole numbers. */
static json_t *rounded_up(uint64_t value, uint64_t unit)
{
	return json_integer((json_int_t)((value + unit - 1) / unit));
}

static const char *state_name(const struct sandbox_status *status)
{
	if (status->state == SANDBOX_STOPPED &&
	    json_is_true(json_object_get(status->spec.annotations, ANNOTATION_ARCHIVED)))
		return "archived";
	if (status->state == SANDBOX_DELETED)
		return "destroyed";
	return status->state == SANDBOX_RUNNING ? "started" : sandbox_state_names[status->state];
}

/*
 * Adds the language label. Without it one SDK cannot run code, and with a language outside `known` another
 * SDK cannot list sandboxes.
 */
static json_t *labels_of(const struct sandbox_spec *spec)
{
	static const char *const known[] = { "python", "javascript", "typescript", NULL };
	const char *language = spec->language->name;
	json_t *labels = spec->labels ? json_deep_copy(spec->labels) : json_object();
	json_object_set_new(labels, DAYTONA_LANGUAGE_LABEL,
			    json_string(g_strv_contains(known, language) ? language : known[0]));
	return labels;
}

json_t *daytona_allow_list(const struct sandbox_spec *spec, bool of_names)
{
	g_autoptr(GString) list = g_string_new(NULL);
	for (char **text = spec->allow; text && *text; text++) {
		struct rule rule;
		if (rule_parse(*text, &rule, &(struct error){ 0 }) == 0 && (rule.name[0] != '\0') == of_names)
			g_string_append_printf(list, "%s%s", list->len ? "," : "", *text);
	}
	return list->len ? json_string(list->str) : NULL;
}

static json_t *mounts_of(const struct sandbox_spec *spec)
{
	json_t *mounts = json_array();
	size_t index;
	json_t *mount;
	json_array_foreach(spec->volumes, index, mount)
		json_array_append_new(mounts,
				      json_pack("{sO sO sO*}", "volumeId", json_object_get(mount, "volume"),
						"mountPath", json_object_get(mount, "path"), "subpath",
						json_object_get(mount, "subpath")));
	return mounts;
}

static json_t *annotation_or(const struct sandbox_spec *spec, const char *name, json_t *otherwise)
{
	json_t *annotation = json_object_get(spec->annotations, name);
	if (!annotation || json_typeof(annotation) != json_typeof(otherwise))
		return otherwise;
	json_decref(otherwise);
	return json_incref(annotation);
}

static json_t *delete_interval(const struct sandbox_spec *spec)
{
	if (spec->ephemeral)
		return json_integer(0);
	return spec->stopped_lifetime_ms ? rounded_up(spec->stopped_lifetime_ms, MINUTE_MS)
					 : json_integer(-1);
}

json_t *daytona_describe(const struct http_call *call, struct sandbox *sandbox)
{
	struct sandbox_status status = sandbox_status(sandbox);
	cleanup_spec struct sandbox_spec spec = status.spec;
	g_autofree char *toolbox = daytona_toolbox_url(call);
	const struct {
		const char *name;
		json_t *value; /* NULL leaves it out */
	} fields[] = {
		{ "id", json_string(sandbox_id(sandbox)) },
		{ "name", json_string(sandbox_name(sandbox) ?: sandbox_id(sandbox)) },
		{ "organizationId", json_string(DAYTONA_ORGANIZATION) },
		{ "state", json_string(state_name(&status)) },
		{ "user", daytona_image_user(call, spec.image) },
		{ "target", annotation_or(&spec, ANNOTATION_TARGET, json_string("local")) },
		{ "snapshot",
		  annotation_or(&spec, ANNOTATION_SNAPSHOT, json_string(DAYTONA_DEFAULT_SNAPSHOT)) },
		{ "toolboxProxyUrl", text_or_null(toolbox) },
		{ "env", environment_to_json(spec.env) },
		{ "labels", labels_of(&spec) },
		{ "cpu", rounded_up(spec.limits.cpu_millis, 1000) },
		{ "memory", rounded_up(spec.limits.memory_bytes, 1 << 30) },
		{ "disk", rounded_up(spec.limits.disk_bytes, 1 << 30) },
		{ "volumes", mounts_of(&spec) },
		{ "gpu", json_integer(0) },
		{ "kvm", json_false() },
		{ "recoverable", json_false() },
		{ "public", json_boolean(spec.public) },
		{ "networkBlockAll", json_boolean(spec.network == NETWORK_NONE) },
		{ "networkAllowList", daytona_allow_list(&spec, false) },
		{ "domainAllowList", daytona_allow_list(&spec, true) },
		{ "autoStopInterval",
		  rounded_up(spec.pauses_when_idle ? 0 : spec.idle_timeout_ms, MINUTE_MS) },
		{ "autoPauseInterval",
		  rounded_up(spec.pauses_when_idle ? spec.idle_timeout_ms : 0, MINUTE_MS) },
		{ "autoArchiveInterval",
		  annotation_or(&spec, ANNOTATION_ARCHIVE_MINUTES, json_integer(DEFAULT_ARCHIVE_MINUTES)) },
		{ "autoDeleteInterval", delete_interval(&spec) },
		{ "autoDestroyAt", time_to_json(status.expires_us) },
		{ "createdAt", time_to_json(status.created_us) },
		{ "updatedAt", time_to_json(status.active_us) },
		{ "lastActivityAt", time_to_json(status.active_us) },
	};
	json_t *description = json_object();
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		if (fields[i].value)
			json_object_set_new(description, fields[i].name, fields[i].value);
	return description;
}
