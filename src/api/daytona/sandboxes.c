/*
 * Creating, starting, stopping and changing a sandbox. Each reply waits until the change is complete, so that
 * no SDK has to poll.
 */
#include "api/daytona/daytona.h"
#include "base/cleanup.h"
#include "base/layout.h"
#include "sandbox/core/usage.h"
#include "util/tokens.h"

enum {
	DEFAULT_IDLE_TIMEOUT_MS = 15 * 60 * 1000
};

static int reply_sandbox(struct http_call *call, struct sandbox *sandbox, struct error *error)
{
	return http_reply_json(call, 200, daytona_describe(call, sandbox), error);
}

/* Who a sandbox runs as is known only once its snapshot and image have been found. */
static int check_user(struct sandbox *sandbox, const char *name, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (sandbox_use_begin(&use, sandbox, error) < 0)
		return -1;
	if (daytona_is_user(&use.view, name))
		return 0;
	return fail(error, ERROR_INVALID,
		    "the user \"%.64s\" is not supported: this sandbox would run everything as \"%s\". "
		    "For another, use an image with that USER",
		    name, box_user(&use.view));
}

struct sandbox *daytona_new_sandbox(struct http_call *call, const char *name, json_t *given,
				    struct error *error)
{
	struct registry *registry = api_of(call)->registry;
	cleanup_spec struct sandbox_spec spec = registry_default_spec(registry);
	spec.idle_timeout_ms = DEFAULT_IDLE_TIMEOUT_MS;
	/* Programs written for Daytona take the home folder to be the working one. */
	g_autoptr(json_t) fields = json_pack("{ss}", "workdir", SANDBOX_HOME);
	spec.workdir_is_default = true;
	if (daytona_translate(call, given, &spec, fields, error) < 0 ||
	    fields_read(fields, &(struct field_set){ sandbox_spec_fields, &spec }, 1, error) < 0)
		return NULL;

	struct sandbox_params params = { .tenant = api_tenant(call), .spec = &spec, .name = name };
	cleanup_sandbox struct sandbox *sandbox = registry_create(registry, &params, NULL, error);
	const char *user = json_string_value(json_object_get(given, "user"));
	if (sandbox && user && *user && check_user(sandbox, user, error) < 0) {
		sandbox_delete(sandbox, &(struct error){ 0 });
		return NULL;
	}
	return g_steal_pointer(&sandbox);
}

int daytona_create(struct http_call *call, struct error *error)
{
	g_autofree char *name = NULL;
	g_autoptr(json_t) given = daytona_read_named(call, &name, error);
	cleanup_sandbox struct sandbox *sandbox =
		given ? daytona_new_sandbox(call, name, given, error) : NULL;
	return sandbox ? reply_sandbox(call, sandbox, error) : -1;
}

typedef int sandbox_action(struct sandbox *sandbox, struct error *error);

static int apply_to_sandbox(struct http_call *call, sandbox_action *action, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = daytona_sandbox(call, error);
	return !sandbox || (action && action(sandbox, error) < 0) ? -1 : reply_sandbox(call, sandbox, error);
}

static int start_sandbox(struct sandbox *sandbox, struct error *error)
{
	return sandbox_start(sandbox, error) < 0
		       ? -1
		       : daytona_annotate(sandbox, ANNOTATION_ARCHIVED, json_null(), error);
}

/* A stopped sandbox already costs nothing but its files, so this only changes what its state is called. */
static int archive_sandbox(struct sandbox *sandbox, struct error *error)
{
	struct sandbox_status status = sandbox_status(sandbox);
	sandbox_spec_clear(&status.spec);
	if (status.state != SANDBOX_STOPPED)
		return fail(error, ERROR_INVALID, "stop the sandbox before you archive it");
	return daytona_annotate(sandbox, ANNOTATION_ARCHIVED, json_true(), error);
}

int daytona_get(struct http_call *call, struct error *error)
{
	return apply_to_sandbox(call, NULL, error);
}

int daytona_delete(struct http_call *call, struct error *error)
{
	return apply_to_sandbox(call, sandbox_delete, error);
}

int daytona_start(struct http_call *call, struct error *error)
{
	return apply_to_sandbox(call, start_sandbox, error);
}

int daytona_stop(struct http_call *call, struct error *error)
{
	return apply_to_sandbox(call, sandbox_stop, error);
}

int daytona_pause(struct http_call *call, struct error *error)
{
	return apply_to_sandbox(call, sandbox_pause, error);
}

int daytona_archive(struct http_call *call, struct error *error)
{
	return apply_to_sandbox(call, archive_sandbox, error);
}

int daytona_touch(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = daytona_sandbox(call, error);
	g_autoptr(json_t) nothing = json_object();
	return !sandbox || sandbox_update(sandbox, nothing, error) < 0 ? -1
								       : http_reply(call, 201, NULL, NULL, 0);
}

int daytona_get_toolbox_url(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = daytona_sandbox(call, error);
	g_autofree char *url = daytona_toolbox_url(call);
	return sandbox ? http_reply_json(call, 200, json_pack("{ss}", "url", url), error) : -1;
}

/*
 * Takes over @given, which is NULL after an earlier failure. Returns the sandbox's new description, or NULL.
 */
static json_t *apply_settings(struct http_call *call, json_t *given, struct error *error)
{
	g_autoptr(json_t) owned = given;
	cleanup_sandbox struct sandbox *sandbox = owned ? daytona_sandbox(call, error) : NULL;
	if (!sandbox)
		return NULL;
	cleanup_spec struct sandbox_spec current = sandbox_status(sandbox).spec;
	g_autoptr(json_t) changes = json_object();
	if (daytona_translate(call, owned, &current, changes, error) < 0 ||
	    sandbox_update(sandbox, changes, error) < 0)
		return NULL;
	return daytona_describe(call, sandbox);
}

int daytona_change(struct http_call *call, struct error *error)
{
	json_t *description =
		apply_settings(call, http_body_json(call, DAYTONA_SMALL_BODY_BYTES, error), error);
	return description ? http_reply_json(call, 200, description, error) : -1;
}

int daytona_set_labels(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) description =
		apply_settings(call, http_body_json(call, DAYTONA_SMALL_BODY_BYTES, error), error);
	return description
		       ? http_reply_json(call, 200,
					 json_pack("{sO}", "labels", json_object_get(description, "labels")),
					 error)
		       : -1;
}

/* The route names its last segment after the field that it sets. */
int daytona_change_by_path(struct http_call *call, struct error *error)
{
	static const char *const names[] = { "public",
					     "ttlMinutes",
					     "autoStopInterval",
					     "autoPauseInterval",
					     "autoArchiveInterval",
					     "autoDeleteInterval" };
	g_autoptr(json_t) given = json_object();
	for (size_t i = 0; i < LENGTH(names); i++) {
		const char *text = http_param(call, names[i]);
		if (text && json_object_set_new(given, names[i], json_loads(text, JSON_DECODE_ANY, NULL)) < 0)
			return fail(error, ERROR_INVALID, "\"%.64s\" is no value for `%s`", text, names[i]);
	}
	json_t *description = apply_settings(call, g_steal_pointer(&given), error);
	return description ? http_reply_json(call, 200, description, error) : -1;
}

int daytona_set_env(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) set = NULL;
	g_auto(GStrv) unset = NULL;
	const struct field_set sets[] = {
		{ (const struct field[]){ { "set", read_json }, { NULL } }, (void *)&set },
		{ (const struct field[]){ { "unset", read_strings }, { NULL } }, (void *)&unset },
	};
	g_autoptr(json_t) body = http_body_json(call, DAYTONA_SMALL_BODY_BYTES, error);
	if (!body || fields_read(body, sets, LENGTH(sets), error) < 0)
		return -1;
	g_autoptr(json_t) changes = json_pack("{so}", "env", set ? json_incref(set) : json_object());
	for (char **name = unset; name && *name; name++)
		json_object_set_new(json_object_get(changes, "env"), *name, json_null());

	cleanup_sandbox struct sandbox *sandbox = daytona_sandbox(call, error);
	if (!sandbox || sandbox_update(sandbox, changes, error) < 0)
		return -1;
	return http_reply_json(call, 200, json_pack("{ss}", "message", "the environment is updated"), error);
}

static int reply_folder(struct http_call *call, const char *path, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (daytona_use_sandbox(call, &use, error) < 0)
		return -1;
	g_autofree char *folder = box_resolve_path(&use.view, path);
	return http_reply_json(call, 200, json_pack("{so}", "dir", text_or_null(folder)), error);
}

int daytona_work_dir(struct http_call *call, struct error *error)
{
	return reply_folder(call, NULL, error);
}

int daytona_home_dir(struct http_call *call, struct error *error)
{
	return reply_folder(call, "~", error);
}

int daytona_metrics(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = daytona_sandbox(call, error);
	struct sandbox_usage used;
	if (!sandbox || sandbox_measure(sandbox, &used, error) < 0)
		return -1;
	cleanup_spec struct sandbox_spec spec = sandbox_status(sandbox).spec;
	int64_t now_us = g_get_real_time();
	/* clang-format off */
	return http_reply_json(call, 200, json_pack("{si sf sI sI sI sI sI sI so sI}",
		"cpuCount", (int)limits_cores(&spec.limits),
		"cpuUsedPct", used.cpu_percent,
		"memTotal", (json_int_t)spec.limits.memory_bytes,
		"memUsed", (json_int_t)used.memory_bytes,
		"memCache", (json_int_t)used.cache_bytes,
		"diskTotal", (json_int_t)spec.limits.disk_bytes,
		"diskUsed", (json_int_t)used.disk_bytes,
		"diskFree", (json_int_t)(spec.limits.disk_bytes - MIN(used.disk_bytes, spec.limits.disk_bytes)),
		"timestamp", time_to_json(now_us),
		"timestampUnix", (json_int_t)(now_us / G_USEC_PER_SEC)), error);
	/* clang-format on */
}
