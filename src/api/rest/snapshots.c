/* Snapshots, forks and rollbacks. */
#include "sandbox/snapshots/snapshots.h"

#include "api/rest/rest.h"
#include "api/rest/routes.h"
#include "cluster/cluster.h"

int route_create_snapshot(struct http_call *call, struct error *error)
{
	static const struct field fields[] = {
		{ "name", read_string, offsetof(struct snapshot_params, name) },
		{ "replace", read_boolean, offsetof(struct snapshot_params, replace) },
		{ "idle_timeout", read_seconds, offsetof(struct snapshot_params, idle_timeout_ms), 0,
		  SPEC_LONGEST_TERM_S },
		{ NULL },
	};
	cleanup_sandbox struct sandbox *sandbox = rest_sandbox(call, error);
	if (!sandbox || rest_allow_query(call, error) < 0)
		return -1;
	struct snapshot_params params = { .idle_timeout_ms = SNAPSHOT_USUAL_TIMEOUT };
	int status = rest_read_body(call, &(struct field_set){ fields, &params }, 1, error);
	json_t *snapshot = status < 0 ? NULL : snapshot_create(sandbox, &params, error);
	g_free((char *)params.name);
	return snapshot ? http_reply_json(call, 201, snapshot, error) : -1;
}

int route_list_snapshots(struct http_call *call, struct error *error)
{
	if (rest_allow_query(call, error, "sandbox") < 0)
		return -1;
	json_t *items = cluster_collect(call, COLLECTION_SNAPSHOTS, NULL, error);
	const char *source = http_query(call, "sandbox");
	for (size_t i = json_array_size(items); source && i-- > 0;)
		if (g_strcmp0(json_string_value(json_object_get(json_array_get(items, i), "sandbox")),
			      source) != 0)
			json_array_remove(items, i);
	return rest_reply_items(call, items, error);
}

int route_get_snapshot(struct http_call *call, struct error *error)
{
	if (rest_allow_query(call, error) < 0)
		return -1;
	json_t *snapshot = snapshot_describe(api_of(call)->registry, api_tenant(call),
					     http_param(call, "snapshot"), error);
	return snapshot ? http_reply_json(call, 200, snapshot, error) : -1;
}

int route_delete_snapshot(struct http_call *call, struct error *error)
{
	if (rest_allow_query(call, error) < 0)
		return -1;
	return snapshot_delete(api_of(call)->registry, api_tenant(call), http_param(call, "snapshot"), error);
}

int route_fork_sandbox(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *source = rest_sandbox(call, error);
	if (!source || rest_allow_query(call, error) < 0)
		return -1;
	g_autoptr(json_t) changes = http_body_json(call, REST_SMALL_BODY_BYTES, error);
	g_autoptr(json_t) naming = json_pack("{sO?}", "name", json_object_get(changes, "name"));
	g_autofree char *name = NULL;
	if (!changes ||
	    fields_read(naming, &(struct field_set){ rest_name_fields, (void *)&name }, 1, error) < 0)
		return -1;
	json_object_del(changes, "name");
	cleanup_sandbox struct sandbox *fork = sandbox_fork(source, name, changes, error);
	return fork ? http_reply_json(call, 201, sandbox_to_json(fork), error) : -1;
}

int route_roll_back_sandbox(struct http_call *call, struct error *error)
{
	static const struct field fields[] = { { "snapshot", read_string }, { NULL } };
	g_autofree char *snapshot = NULL;
	cleanup_sandbox struct sandbox *sandbox = rest_sandbox(call, error);
	if (!sandbox || rest_allow_query(call, error) < 0 ||
	    rest_read_body(call, &(struct field_set){ fields, (void *)&snapshot }, 1, error) < 0)
		return -1;
	if (!snapshot)
		return fail(error, ERROR_INVALID, "give `snapshot`, the id or name of the one to go back to");
	if (sandbox_roll_back(sandbox, snapshot, error) < 0)
		return -1;
	return http_reply_json(call, 200, sandbox_to_json(sandbox), error);
}
