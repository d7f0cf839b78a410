/*
 * From E2B's settings to a spec. Here, unlike in the daemon's calls, an unknown field is refused: it may be
 * a restriction.
 */
#include "api/e2b/e2b.h"
#include "base/cleanup.h"
#include "base/layout.h"
#include "engine/model/volume_mounts.h"
#include "sandbox/snapshots/snapshots.h"

#define SPEC(member) offsetof(struct sandbox_spec, member)

int e2b_read_timeout(const struct field *field, json_t *value, void *target, struct error *error)
{
	struct field bounded = { field->name, .most = E2B_MAX_TIMEOUT_S };
	if (read_seconds(&bounded, value, target, error) < 0)
		return -1;
	*(int64_t *)target = MAX(*(int64_t *)target, 1);
	return 0;
}

/* For a feature that Sandlot lacks. An empty array or object asks for none of it, and is accepted. */
static int refuse_unless_empty(const struct field *field, json_t *value, void *target G_GNUC_UNUSED,
			       struct error *error)
{
	bool is_empty = (json_is_array(value) && !json_array_size(value)) ||
			(json_is_object(value) && !json_object_size(value));
	return is_empty ? 0 : fail(error, ERROR_INVALID, "Sandlot does not support `%s`", field->name);
}

/* For a feature that is always on in Sandlot. */
static int refuse_unless_true(const struct field *field, json_t *value, void *target, struct error *error)
{
	return json_is_true(value) ? 0 : refuse_unless_empty(field, value, target, error);
}

static int ignore_field(const struct field *field G_GNUC_UNUSED, json_t *value G_GNUC_UNUSED,
			void *target G_GNUC_UNUSED, struct error *error G_GNUC_UNUSED)
{
	return 0;
}

/* The network */

struct egress {
	bool internet;
	char **allow, **deny;
};

static void egress_clear(struct egress *egress)
{
	g_strfreev(egress->allow);
	g_strfreev(egress->deny);
}

static const struct field internet_fields[] = {
	{ "allow_internet_access", read_boolean, offsetof(struct egress, internet) },
	{ NULL },
};

static const struct field egress_fields[] = {
	{ "allowOut", read_rules, offsetof(struct egress, allow) },
	{ "denyOut", read_strings, offsetof(struct egress, deny) },
	{ "rules", refuse_unless_empty },
	{ "egressProxy", refuse_unless_empty },
	{ "dnsServers", refuse_unless_empty },
	{ NULL },
};

static const struct field ingress_fields[] = {
	{ "allowPublicTraffic", read_boolean, SPEC(public) },
	{ "exposeLocalhostPorts", refuse_unless_true },
	{ "maskRequestHost", refuse_unless_empty },
	{ "httpsPorts", refuse_unless_empty },
	{ NULL },
};

static bool is_everything(const char *range)
{
	return g_str_equal(range, "0.0.0.0/0") || g_str_equal(range, "::/0");
}

/* @spec begins with the server's own network, which is what an unrestricted sandbox gets. */
static int apply_egress(const struct egress *egress, struct sandbox_spec *spec, struct error *error)
{
	bool denies_all = !egress->internet;
	for (char **range = egress->deny; range && *range; range++)
		denies_all |= is_everything(*range);
	if (!denies_all && egress->deny && egress->deny[0])
		return fail(
			error, ERROR_INVALID,
			"Sandlot cannot deny only %.64s: put 0.0.0.0/0 in `denyOut`, and what may be reached in "
			"`allowOut`",
			egress->deny[0]);

	g_autoptr(GStrvBuilder) rules = g_strv_builder_new();
	if (denies_all)
		spec->network = NETWORK_NONE;
	else if (spec->allow)
		g_strv_builder_addv(rules, (const char **)spec->allow);
	bool had_network = spec->network != NETWORK_NONE;
	for (char **rule = egress->allow; rule && *rule; rule++) {
		if (!is_everything(*rule))
			g_strv_builder_add(rules, *rule);
		spec->network = MAX(spec->network, is_everything(*rule) ? NETWORK_OPEN : NETWORK_PACKAGES);
	}
	spec->package_indexes = had_network || spec->network == NETWORK_OPEN;
	g_strfreev(spec->allow);
	spec->allow = g_strv_builder_end(rules);
	return 0;
}

/* The part of @network that the SDK's get_info reports back. */
static json_t *reported_network(const json_t *network)
{
	json_t *reported = json_object();
	static const char *const lists[] = { "allowOut", "denyOut" };
	for (size_t i = 0; i < LENGTH(lists); i++)
		if (json_is_array(json_object_get(network, lists[i])))
			json_object_set(reported, lists[i], json_object_get(network, lists[i]));
	return reported;
}

json_t *e2b_read_network_update(json_t *body, struct registry *registry, struct sandbox *sandbox,
				struct error *error)
{
	cleanup_with(egress_clear) struct egress egress = { .internet = true };
	cleanup_spec struct sandbox_spec spec = registry_default_spec(registry);
	const struct field_set sets[] = { { internet_fields, &egress }, { egress_fields, &egress } };
	if (fields_read(body, sets, LENGTH(sets), error) < 0 || apply_egress(&egress, &spec, error) < 0)
		return NULL;

	cleanup_spec struct sandbox_spec now = sandbox_status(sandbox).spec;
	json_t *annotations = json_object();
	json_object_set_new(annotations, E2B_ANNOTATION,
			    json_pack("{so so}", "templateID", text_or_null(e2b_template_of(&now)), "network",
				      reported_network(body)));
	g_autoptr(json_t) fields = sandbox_spec_to_json(&spec);
	return json_pack("{sO sO sb so}", "network", json_object_get(fields, "network"), "allow",
			 json_object_get(fields, "allow"), "package_indexes", spec.package_indexes,
			 "annotations", annotations);
}

/* A new sandbox */

bool e2b_is_default_template(const char *template)
{
	static const char *const defaults[] = { "base", "code-interpreter", "code-interpreter-v1", NULL };
	return g_strv_contains(defaults, template);
}

static int apply_template(const char *template, struct registry *registry, uint64_t tenant,
			  struct sandbox_spec *spec, struct error *error)
{
	if (e2b_is_default_template(template))
		return 0;
	g_autoptr(json_t) snapshot = snapshot_describe(registry, tenant, template, error);
	if (!snapshot && error->kind != ERROR_NOT_FOUND)
		return -1;
	g_clear_pointer(&spec->image, g_free);
	if (!snapshot) {
		spec->image = g_strdup(template);
		return 0;
	}
	g_autoptr(json_t) fields =
		json_pack("{sO sO sO sO}", "snapshot", json_object_get(snapshot, "id"), "memory_mb",
			  json_object_get(snapshot, "memory_mb"), "disk_mb",
			  json_object_get(snapshot, "disk_mb"), "cpus", json_object_get(snapshot, "cpus"));
	return fields_read(fields, &(struct field_set){ sandbox_spec_fields, spec }, 1, error);
}

static int read_auto_resume(const struct field *field, json_t *value, void *target, struct error *error)
{
	static const struct field fields[] = { { "enabled", read_boolean }, { NULL } };
	return e2b_read(value, fields, target, error) < 0 ? fail_context(error, "`%s`", field->name) : 0;
}

static int read_mounts(const struct field *field, json_t *value, void *target, struct error *error)
{
	g_autoptr(json_t) mounts = json_deep_copy(value);
	for (size_t i = 0; i < json_array_size(mounts); i++) {
		json_t *mount = json_array_get(mounts, i);
		json_object_set(mount, "volume", json_object_get(mount, "name"));
		json_object_del(mount, "name");
	}
	return read_volume_mounts(field, mounts, target, error);
}

static const struct field spec_fields[] = {
	{ "timeout", e2b_read_timeout, SPEC(lifetime_ms) },
	{ "metadata", read_labels, SPEC(labels) },
	{ "envVars", read_variables, SPEC(env) },
	{ "cpuCount", read_thousandths, SPEC(limits.cpu_millis), 1, 1024 },
	{ "memoryMB", read_megabytes, SPEC(limits.memory_bytes), 8, 1 << 24 },
	{ "autoResume", read_auto_resume, SPEC(auto_resume) },
	{ "templateID", ignore_field }, /* this and the next are read separately */
	{ "network", ignore_field },
	{ "secure", ignore_field }, /* every sandbox needs its token anyway */
	{ "pausedRetentionSeconds", refuse_unless_empty },
	{ "volumeMounts", read_mounts, SPEC(volumes) },
	{ "mcp", refuse_unless_empty },
	{ "iam", refuse_unless_empty },
	{ NULL },
};

static int read_settings(json_t *body, struct sandbox_spec *spec, struct error *error)
{
	bool pauses = false, keeps_memory = true;
	cleanup_with(egress_clear) struct egress egress = { .internet = true };
	const struct field_set sets[] = {
		{ spec_fields, spec },
		{ internet_fields, &egress },
		{ (const struct field[]){ { "autoPause", read_boolean }, { NULL } }, &pauses },
		{ (const struct field[]){ { "autoPauseMemory", read_boolean }, { NULL } }, &keeps_memory },
	};
	const struct field_set network_sets[] = { { egress_fields, &egress }, { ingress_fields, spec } };
	json_t *network = json_object_get(body, "network");
	if (fields_read(body, sets, LENGTH(sets), error) < 0)
		return -1;
	if (network && !json_is_null(network) &&
	    fields_read(network, network_sets, LENGTH(network_sets), error) < 0)
		return fail_context(error, "`network`");
	if (pauses)
		spec->on_expiry = keeps_memory ? EXPIRY_PAUSE : EXPIRY_STOP;
	return apply_egress(&egress, spec, error);
}

int e2b_read_new_sandbox(json_t *body, struct registry *registry, uint64_t tenant, struct sandbox_spec *spec,
			 struct error *error)
{
	static const struct field template_fields[] = { { "templateID", read_string }, { NULL } };
	g_autofree char *template = g_strdup("base");
	spec->lifetime_ms = E2B_DEFAULT_TIMEOUT_MS;
	spec->public = true;
	g_free(spec->workdir);
	spec->workdir = g_strdup(SANDBOX_HOME);
	spec->workdir_is_default = true;
	if (e2b_read(body, template_fields, (void *)&template, error) < 0 ||
	    apply_template(template, registry, tenant, spec, error) < 0 ||
	    read_settings(body, spec, error) < 0)
		return -1;
	g_autoptr(json_t) rest =
		json_pack("{s{s{ss so}}}", "annotations", E2B_ANNOTATION, "templateID", template, "network",
			  reported_network(json_object_get(body, "network")));
	return fields_read(rest, &(struct field_set){ sandbox_spec_fields, spec }, 1, error);
}
