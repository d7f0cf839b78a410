/* A sandbox as E2B's control plane shows it. */
#include "api/e2b/e2b.h"
#include "sandbox/core/volumes.h"
#include "util/tokens.h"

/*
 * The SDKs choose what to send by this version. It is the earliest with every feature that this door
 * supports.
 */
#define DAEMON_VERSION "0.6.4"

/*
 * E2B's sandboxes always have an end time. One that never expires reports this: the start of the year 9999.
 */
#define NEVER_US (INT64_C(253370764800) * G_USEC_PER_SEC)

static json_t *creation_setting(const struct sandbox_spec *spec, const char *key)
{
	return json_object_get(json_object_get(spec->annotations, E2B_ANNOTATION), key);
}

const char *e2b_template_of(const struct sandbox_spec *spec)
{
	const char *template = json_string_value(creation_setting(spec, "templateID"));
	return template ?: spec->snapshot ?: spec->image ?: "base";
}

static json_t *id_of(const struct http_call *call, const char *id, const struct sandbox_spec *spec)
{
	const struct serving *serving = api_of(call)->serving;
	if (!preview_needs_host_token(spec) || !preview_needs_one_label(serving, call))
		return json_string(id);
	g_autofree char *token = preview_host_token(serving, id);
	return json_sprintf("%s" PREVIEW_HOST_TOKEN_MARK "%s", id, token);
}

static char *domain_of(const struct http_call *call, const char *id, const struct sandbox_spec *spec)
{
	const struct serving *serving = api_of(call)->serving;
	g_autofree char *suffix = preview_host_suffix(serving, call);
	if (!preview_needs_host_token(spec) || preview_needs_one_label(serving, call))
		return g_steal_pointer(&suffix);
	g_autofree char *token = preview_host_token(serving, id);
	return g_strconcat(token, ".", suffix, NULL);
}

json_t *e2b_describe(const struct http_call *call, const struct sandbox *sandbox,
		     const struct sandbox_status *status)
{
	const struct sandbox_spec *spec = &status->spec;
	/* clang-format off */
	return json_pack("{so so so ss ss ss so so si sI sI so sn sn}",
		"sandboxID", id_of(call, sandbox_id(sandbox), spec),
		"templateID", text_or_null(e2b_template_of(spec)),
		"alias", text_or_null(e2b_template_of(spec)),
		"clientID", "sandlot",
		"envdVersion", DAEMON_VERSION,
		"state", status->state == SANDBOX_RUNNING ? "running" : "paused",
		"startedAt", time_to_json(status->created_us),
		"endAt", time_to_json(status->expires_us ?: NEVER_US),
		"cpuCount", (int)limits_cores(&spec->limits),
		"memoryMB", (json_int_t)(spec->limits.memory_bytes >> 20),
		"diskSizeMB", (json_int_t)(spec->limits.disk_bytes >> 20),
		"metadata", spec->labels ? json_deep_copy(spec->labels) : json_object(),
		"pausedRetentionSeconds",
		"expiresAt");
	/* clang-format on */
}

/* A spec has its volumes by id, and E2B by name. */
static json_t *mounts_of(struct registry *registry, uint64_t tenant, const struct sandbox_spec *spec)
{
	json_t *mounts = json_array();
	for (size_t i = 0; i < json_array_size(spec->volumes); i++) {
		const json_t *mount = json_array_get(spec->volumes, i);
		const char *id = json_string_value(json_object_get(mount, "volume"));
		g_autoptr(json_t) volume = volume_describe(registry, tenant, id, &(struct error){ 0 });
		const char *name = json_string_value(json_object_get(volume, "name"));
		json_array_append_new(mounts, json_pack("{ss sO}", "name", name ?: id, "path",
							json_object_get(mount, "path")));
	}
	return mounts;
}

json_t *e2b_describe_in_full(const struct http_call *call, struct sandbox *sandbox)
{
	struct sandbox_status status = sandbox_status(sandbox);
	cleanup_spec struct sandbox_spec spec = status.spec;
	g_autofree char *domain = domain_of(call, sandbox_id(sandbox), &spec);
	g_autofree char *access_token = e2b_access_token(call, sandbox_id(sandbox));
	g_autofree char *traffic_token = e2b_traffic_token(call, sandbox_id(sandbox));
	json_t *network = json_copy(creation_setting(&spec, "network")) ?: json_object();
	json_object_set_new(network, "allowPublicTraffic", json_boolean(spec.public));

	json_t *object = e2b_describe(call, sandbox, &status);
	/* clang-format off */
	json_object_update_new(object, json_pack("{ss ss ss sb so so s{ss sb}}",
		"domain", domain,
		"envdAccessToken", access_token,
		"trafficAccessToken", traffic_token,
		"allowInternetAccess", spec.network == NETWORK_OPEN,
		"network", network,
		"volumeMounts", mounts_of(api_of(call)->registry, api_tenant(call), &spec),
		"lifecycle",
			"onTimeout", spec.on_expiry == EXPIRY_DELETE ? "kill" : "pause",
			"autoResume", spec.auto_resume));
	/* clang-format on */
	if (status.state != SANDBOX_RUNNING)
		json_object_set_new(object, "pauseMode",
				    json_string(status.state == SANDBOX_PAUSED ? "full" : "filesystem"));
	return object;
}
