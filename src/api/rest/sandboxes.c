/* The routes that create, list, change, stop, pause and delete long-lived sandboxes. */
#include <inttypes.h>
#include <string.h>

#include "api/rest/rest.h"
#include "api/rest/routes.h"
#include "base/cleanup.h"
#include "cluster/cluster.h"
#include "sandbox/core/usage.h"
#include "util/json_text.h"

int route_create_sandbox(struct http_call *call, struct error *error)
{
	struct registry *registry = api_of(call)->registry;
	g_autofree char *name = NULL;
	cleanup_spec struct sandbox_spec spec = registry_default_spec(registry);
	struct field_set sets[] = { { rest_name_fields, (void *)&name }, { sandbox_spec_fields, &spec } };
	if (rest_allow_query(call, error) < 0 || rest_read_body(call, sets, LENGTH(sets), error) < 0)
		return -1;

	struct sandbox_params params = { .tenant = api_tenant(call),
					 .spec = &spec,
					 .name = name,
					 .idempotency_key = http_header(call, "Idempotency-Key") };
	cleanup_sandbox struct sandbox *sandbox = registry_create(registry, &params, NULL, error);
	return sandbox ? http_reply_json(call, 201, sandbox_to_json(sandbox), error) : -1;
}

static int read_label_filters(const struct http_call *call, json_t *labels, struct error *error)
{
	for (const struct http_field *field = http_query_fields(call); field->name; field++) {
		if (!g_str_equal(field->name, "label"))
			continue;
		const char *equals = strchr(field->value, '=');
		if (!equals || !g_utf8_validate(field->value, -1, NULL))
			return fail(error, ERROR_INVALID,
				    "the query parameter `label` must be NAME=VALUE, in UTF-8");
		size_t length = (size_t)(equals - field->value);
		/*
		 * Two different values for one label can match nothing. Null says so, since no label is null.
		 */
		const char *earlier = json_string_value(json_object_getn(labels, field->value, length));
		bool clashes =
			json_object_getn(labels, field->value, length) && g_strcmp0(earlier, equals + 1) != 0;
		json_object_setn_new(labels, field->value, length,
				     clashes ? json_null() : json_string(equals + 1));
	}
	return 0;
}

static int read_state_filter(const struct http_call *call, enum sandbox_state *state, struct error *error)
{
	const char *text = http_query(call, "state");
	for (enum sandbox_state each = SANDBOX_RUNNING; text && each < SANDBOX_DELETED; each++)
		if (g_ascii_strcasecmp(text, sandbox_state_names[each]) == 0)
			*state = each;
	if (text && !*state)
		return fail(error, ERROR_INVALID,
			    "the query parameter `state` must be running, paused or stopped");
	return 0;
}

int route_list_sandboxes(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) labels = json_object();
	uint64_t limit = REST_DEFAULT_PAGE_SIZE;
	uint64_t cursor = 0;
	struct sandbox_query query = { api_tenant(call), http_query(call, "name"), labels };
	if (rest_allow_query(call, error, "label", "name", "state", "limit", "cursor") < 0 ||
	    rest_query_number(call, "limit", 1, REST_MAX_PAGE_SIZE, &limit, error) < 0 ||
	    rest_query_number(call, "cursor", 0, INT64_MAX, &cursor, error) < 0 ||
	    read_label_filters(call, labels, error) < 0 || read_state_filter(call, &query.state, error) < 0)
		return -1;
	query.limit = (unsigned)limit;
	query.after = (int64_t)cursor;

	int64_t next;
	g_autoptr(json_t) missing = json_array();
	g_autoptr(GPtrArray) page = cluster_list(call, &query, &next, missing);
	g_autoptr(json_t) items = json_array();
	for (size_t i = 0, listed_bytes = 0; i < page->len; i++) {
		json_array_append_new(items, sandbox_to_json(page->pdata[i]));
		listed_bytes += json_footprint(json_array_get(items, i));
		if (http_reserve(call, 2 * listed_bytes, error) < 0)
			return -1;
	}
	json_t *next_cursor = next ? json_sprintf("%" PRId64, next) : json_null();
	json_t *list = json_pack("{sO so}", "items", items, "next", next_cursor);
	if (json_array_size(missing))
		json_object_set(list, "missing_servers", missing);
	return http_reply_json(call, 200, list, error);
}

static struct sandbox *find_sandbox_no_query(struct http_call *call, struct error *error)
{
	return rest_allow_query(call, error) < 0 ? NULL : rest_sandbox(call, error);
}

int route_get_sandbox(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = find_sandbox_no_query(call, error);
	return sandbox ? http_reply_json(call, 200, sandbox_to_json(sandbox), error) : -1;
}

int route_update_sandbox(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = find_sandbox_no_query(call, error);
	g_autoptr(json_t) changes = sandbox ? http_body_json(call, REST_SMALL_BODY_BYTES, error) : NULL;
	if (!changes || sandbox_update(sandbox, changes, error) < 0)
		return -1;
	return http_reply_json(call, 200, sandbox_to_json(sandbox), error);
}

int route_delete_sandbox(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = find_sandbox_no_query(call, error);
	return sandbox ? sandbox_delete(sandbox, error) : -1;
}

static int change_state(struct http_call *call, int (*change)(struct sandbox *, struct error *),
			struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = find_sandbox_no_query(call, error);
	if (!sandbox || rest_read_body(call, NULL, 0, error) < 0 || change(sandbox, error) < 0)
		return -1;
	return http_reply_json(call, 200, sandbox_to_json(sandbox), error);
}

int route_stop_sandbox(struct http_call *call, struct error *error)
{
	return change_state(call, sandbox_stop, error);
}

int route_start_sandbox(struct http_call *call, struct error *error)
{
	return change_state(call, sandbox_start, error);
}

int route_pause_sandbox(struct http_call *call, struct error *error)
{
	return change_state(call, sandbox_pause, error);
}

int route_resume_sandbox(struct http_call *call, struct error *error)
{
	return change_state(call, sandbox_resume, error);
}

int route_sandbox_usage(struct http_call *call, struct error *error)
{
	struct sandbox_usage usage;
	bool with_disk = true;
	if (rest_allow_query(call, error, "disk") < 0 ||
	    rest_query_boolean(call, "disk", &with_disk, error) < 0)
		return -1;
	cleanup_sandbox struct sandbox *sandbox = rest_sandbox(call, error);
	if (!sandbox || (with_disk ? sandbox_measure : sandbox_measure_box)(sandbox, &usage, error) < 0)
		return -1;
	/* clang-format off */
	return http_reply_json(call, 200, json_pack("{sI sf sI sI so sI}",
		"cpu_ms", (json_int_t)(usage.cpu_us / 1000),
		"cpu_percent", usage.cpu_percent,
		"memory_bytes", (json_int_t)usage.memory_bytes,
		"cache_bytes", (json_int_t)usage.cache_bytes,
		"disk_bytes", with_disk ? json_integer((json_int_t)usage.disk_bytes) : json_null(),
		"processes", (json_int_t)usage.processes), error);
	/* clang-format on */
}
