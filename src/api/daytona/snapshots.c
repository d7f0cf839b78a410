/* Snapshots, forks and volumes. Daytona's clients also use an image by making a snapshot of it. */
#include "sandbox/snapshots/snapshots.h"

#include "api/daytona/daytona.h"
#include "base/cleanup.h"
#include "cluster/cluster.h"
#include "sandbox/core/volumes.h"
#include "util/tokens.h"

enum {
	DEFAULT_PAGE_SIZE = 100
};

/*
 * The default snapshot, which is not stored: the server's default settings, in the form that
 * snapshot_describe returns.
 */
static json_t *default_snapshot(struct registry *registry)
{
	cleanup_spec struct sandbox_spec spec = registry_default_spec(registry);
	json_t *snapshot = sandbox_spec_to_json(&spec);
	json_object_update_new(snapshot, json_pack("{ss ss sb so}", "id", DAYTONA_DEFAULT_SNAPSHOT, "name",
						   DAYTONA_DEFAULT_SNAPSHOT, "general", true, "created_at",
						   time_to_json(1)));
	return snapshot;
}

json_t *daytona_find_snapshot(const struct http_call *call, const char *name, struct error *error)
{
	struct registry *registry = api_of(call)->registry;
	json_t *snapshot = snapshot_describe(registry, api_tenant(call), name, error);
	return !snapshot && g_str_equal(name, DAYTONA_DEFAULT_SNAPSHOT) ? default_snapshot(registry)
									: snapshot;
}

static json_t *or_null(const json_t *object, const char *name)
{
	return json_object_get(object, name) ?: json_null();
}

static double scaled(const json_t *object, const char *name, double unit)
{
	return json_number_value(json_object_get(object, name)) / unit;
}

static json_t *describe_snapshot(const json_t *snapshot)
{
	json_t *id = json_object_get(snapshot, "id"), *name = json_object_get(snapshot, "name"),
	       *made = json_object_get(snapshot, "created_at");
	/* clang-format off */
	return json_pack("{sO sO ss sb ss sO sO sf sf sf sf si sn sn sO sO sO}",
		"id", id,
		"name", json_is_string(name) ? name : id,
		"organizationId", DAYTONA_ORGANIZATION,
		"general", json_is_true(json_object_get(snapshot, "general")),
		"state", "active",
		"imageName", or_null(snapshot, "image"),
		"sourceSandboxId", or_null(snapshot, "sandbox"),
		"size", scaled(snapshot, "size_bytes", 1 << 30),
		"cpu", scaled(snapshot, "cpus", 1),
		"mem", scaled(snapshot, "memory_mb", 1024),
		"disk", scaled(snapshot, "disk_mb", 1024),
		"gpu", 0,
		"entrypoint",
		"errorReason",
		"createdAt", made,
		"updatedAt", made,
		"lastUsedAt", or_null(snapshot, "used_at"));
	/* clang-format on */
}

static bool is_wanted(const struct http_call *call, const json_t *description)
{
	const char *part = http_query(call, "name"), *source = http_query(call, "sourceSandboxId");
	return (!part || strcasestr(json_string_value(json_object_get(description, "name")), part)) &&
	       (!source ||
		g_strcmp0(source, json_string_value(json_object_get(description, "sourceSandboxId"))) == 0);
}

int daytona_list_snapshots(struct http_call *call, struct error *error)
{
	int64_t page = 1, limit = DEFAULT_PAGE_SIZE, total = 0;
	if (daytona_parse_number(http_query(call, "page"), "page", 1, INT32_MAX, &page, error) < 0 ||
	    daytona_parse_number(http_query(call, "limit"), "limit", 1, INT32_MAX, &limit, error) < 0)
		return -1;
	g_autoptr(json_t) all = cluster_collect(call, COLLECTION_SNAPSHOTS, NULL, error);
	if (!all)
		return -1;
	json_array_insert_new(all, 0, default_snapshot(api_of(call)->registry));

	json_t *items = json_array();
	for (size_t i = json_array_size(all); i-- > 0;) {
		g_autoptr(json_t) description = describe_snapshot(json_array_get(all, i));
		if (is_wanted(call, description) && total++ / limit == page - 1)
			json_array_append(items, description);
	}
	return http_reply_json(call, 200,
			       json_pack("{so sI sI sI}", "items", items, "total", (json_int_t)total, "page",
					 (json_int_t)page, "totalPages",
					 (json_int_t)((total + limit - 1) / limit)),
			       error);
}

int daytona_get_snapshot(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) snapshot = daytona_find_snapshot(call, http_param(call, "snapshot"), error);
	return snapshot ? http_reply_json(call, 200, describe_snapshot(snapshot), error) : -1;
}

int daytona_delete_snapshot(struct http_call *call, struct error *error)
{
	if (snapshot_delete(api_of(call)->registry, api_tenant(call), http_param(call, "snapshot"), error) <
	    0)
		return -1;
	return http_reply(call, 200, NULL, NULL, 0);
}

/* Makes a snapshot from an image, by way of a temporary sandbox in which nothing runs. */
int daytona_snapshot_image(struct http_call *call, struct error *error)
{
	g_autofree char *name = NULL;
	g_autoptr(json_t) given = daytona_read_named(call, &name, error);
	if (!given || daytona_require(name, "name", error) < 0)
		return -1;
	json_object_set_new(given, "ttlMinutes", json_integer(10)); /* in case the server dies meanwhile */
	cleanup_sandbox struct sandbox *blank = daytona_new_sandbox(call, NULL, given, error);
	if (!blank)
		return -1;
	g_autoptr(json_t) snapshot = snapshot_create(blank, &(struct snapshot_params){ name }, error);
	sandbox_delete(blank, &(struct error){ 0 });
	return snapshot ? http_reply_json(call, 200, describe_snapshot(snapshot), error) : -1;
}

int daytona_snapshot_sandbox(struct http_call *call, struct error *error)
{
	g_autofree char *name = NULL;
	g_autoptr(json_t) given = daytona_read_named(call, &name, error);
	if (!given || daytona_require(name, "name", error) < 0)
		return -1;
	if (json_is_true(json_object_get(given, "includeMemory")))
		return daytona_unsupported("a snapshot of memory", error);
	cleanup_sandbox struct sandbox *sandbox = daytona_sandbox(call, error);
	g_autoptr(json_t) snapshot =
		sandbox ? snapshot_create(sandbox, &(struct snapshot_params){ name }, error) : NULL;
	return snapshot ? http_reply_json(call, 200, daytona_describe(call, sandbox), error) : -1;
}

int daytona_fork(struct http_call *call, struct error *error)
{
	g_autofree char *name = NULL;
	g_autoptr(json_t) given = daytona_read_named(call, &name, error);
	cleanup_sandbox struct sandbox *source = given ? daytona_sandbox(call, error) : NULL;
	cleanup_sandbox struct sandbox *copy = source ? sandbox_fork(source, name, NULL, error) : NULL;
	return copy ? http_reply_json(call, 200, daytona_describe(call, copy), error) : -1;
}

static json_t *describe_volume(const json_t *volume)
{
	json_t *made = json_object_get(volume, "created_at");
	return json_pack("{sO sO ss ss sO sO sn}", "id", json_object_get(volume, "id"), "name",
			 json_object_get(volume, "name"), "organizationId", DAYTONA_ORGANIZATION, "state",
			 "ready", "createdAt", made, "updatedAt", made, "errorReason");
}

int daytona_create_volume(struct http_call *call, struct error *error)
{
	g_autofree char *name = NULL;
	g_autoptr(json_t) given = daytona_read_named(call, &name, error);
	if (!given || daytona_require(name, "name", error) < 0)
		return -1;
	g_autoptr(json_t) volume = volume_create(api_of(call)->registry, api_tenant(call), name, error);
	return volume ? http_reply_json(call, 200, describe_volume(volume), error) : -1;
}

int daytona_get_volume(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) volume =
		volume_describe(api_of(call)->registry, api_tenant(call), http_param(call, "volume"), error);
	return volume ? http_reply_json(call, 200, describe_volume(volume), error) : -1;
}

int daytona_list_volumes(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) all = cluster_collect(call, COLLECTION_VOLUMES, NULL, error);
	if (!all)
		return -1;
	json_t *descriptions = json_array();
	for (size_t i = 0; i < json_array_size(all); i++)
		json_array_append_new(descriptions, describe_volume(json_array_get(all, i)));
	return http_reply_json(call, 200, descriptions, error);
}

int daytona_delete_volume(struct http_call *call, struct error *error)
{
	if (volume_delete(api_of(call)->registry, api_tenant(call), http_param(call, "volume"), error) < 0)
		return -1;
	return http_reply(call, 200, NULL, NULL, 0);
}
