/*
 * Snapshots, forks and metrics. E2B's snapshots and forks include memory. Ours hold only files, and the first
 * run in a copy has a notice that says so.
 */
#include "sandbox/snapshots/snapshots.h"
#include "api/e2b/e2b.h"
#include "api/e2b/routes.h"
#include "cluster/cluster.h"
#include "sandbox/core/usage.h"
#include "util/tokens.h"

enum {
	MAX_FORKS = 100,
	/* Clients give their own "now" as the end of a range, which is past by the time that it arrives. */
	METRIC_SLACK_S = 5,
};

static json_t *describe_snapshot(const json_t *snapshot)
{
	json_t *name = json_object_get(snapshot, "name");
	return json_pack("{sO s[O*]}", "snapshotID", json_object_get(snapshot, "id"), "names",
			 json_is_string(name) ? name : NULL);
}

int e2b_create_snapshot(struct http_call *call, struct error *error)
{
	static const struct field fields[] = { { "name", read_string }, { NULL } };
	g_autofree char *name = NULL;
	cleanup_sandbox struct sandbox *sandbox = e2b_named_sandbox(call, error);
	g_autoptr(json_t) body = sandbox ? http_body_json(call, E2B_BODY_BYTES, error) : NULL;
	if (!body || e2b_read(body, fields, (void *)&name, error) < 0)
		return -1;
	if (json_is_true(json_object_get(body, "memory")))
		return fail(
			error, ERROR_INVALID,
			"Sandlot's snapshots hold files, not memory: ask for mode \"filesystem\", or pause the sandbox");
	g_autoptr(json_t) snapshot =
		snapshot_create(sandbox, &(struct snapshot_params){ name, .replace = true }, error);
	return snapshot ? http_reply_json(call, 201, describe_snapshot(snapshot), error) : -1;
}

static bool matches(const json_t *snapshot, const char *key, const char *wanted)
{
	return !wanted || g_strcmp0(json_string_value(json_object_get(snapshot, key)), wanted) == 0;
}

static int64_t created_ms(const json_t *snapshot)
{
	return time_from_json(json_object_get(snapshot, "created_at")) / 1000;
}

/* Newest first. Paged by time, and not by position, since callers delete as they go. */
int e2b_list_snapshots(struct http_call *call, struct error *error)
{
	int64_t limit = E2B_PAGE_SIZE, before_ms = INT64_MAX, last_ms = 0;
	if (e2b_query_number(call, "limit", 1, INT32_MAX, &limit, error) < 0 ||
	    e2b_query_number(call, "nextToken", 0, INT64_MAX, &before_ms, error) < 0)
		return -1;
	g_autoptr(json_t) all = cluster_collect(call, COLLECTION_SNAPSHOTS, NULL, error);
	g_autoptr(json_t) items = json_array();
	const char *name = http_query(call, "name"), *given = http_query(call, "sandboxID");
	g_autofree char *sandbox = given ? id_without_host_token(given) : NULL;
	for (size_t i = json_array_size(all); i-- > 0;) {
		const json_t *snapshot = json_array_get(all, i);
		if (created_ms(snapshot) >= before_ms || !matches(snapshot, "sandbox", sandbox) ||
		    !(matches(snapshot, "name", name) || matches(snapshot, "id", name)))
			continue;
		if (json_array_size(items) >= (size_t)limit && created_ms(snapshot) < last_ms)
			return e2b_reply_page(call, items, last_ms, error);
		json_array_append_new(items, describe_snapshot(snapshot));
		last_ms = created_ms(snapshot);
	}
	return all ? e2b_reply_page(call, items, 0, error) : -1;
}

int e2b_delete_snapshot(struct http_call *call, struct error *error)
{
	return snapshot_delete(api_of(call)->registry, api_tenant(call), http_param(call, "snapshot"), error);
}

struct fork_params {
	uint32_t count;
	int64_t timeout_ms;
};

int e2b_fork(struct http_call *call, struct error *error)
{
	static const struct field fields[] = {
		{ "count", read_count, offsetof(struct fork_params, count), 1, MAX_FORKS },
		{ "timeout", e2b_read_timeout, offsetof(struct fork_params, timeout_ms) },
		{ NULL },
	};
	struct fork_params params = { 1, E2B_DEFAULT_TIMEOUT_MS };
	cleanup_sandbox struct sandbox *source = e2b_named_sandbox(call, error);
	if (!source || e2b_read_body(call, fields, &params, error) < 0)
		return -1;
	g_autoptr(json_t) changes = json_pack("{sf}", "lifetime", (double)params.timeout_ms / 1000);
	json_t *forks = json_array();
	for (uint32_t i = 0; i < params.count; i++) {
		struct sandbox *fork = sandbox_fork(source, NULL, changes, error);
		if (fork) {
			/*
			 * Every fork must get the same files. The source may be changing them, so make the
			 * rest from this idle fork.
			 */
			sandbox_unref(source);
			source = fork;
		}
		json_array_append_new(
			forks, fork ? json_pack("{so}", "sandbox", e2b_describe_in_full(call, fork))
				    : json_pack("{so}", "error",
						e2b_error_to_json(http_status_of(error->kind), error)));
	}
	return http_reply_json(call, 201, forks, error);
}

/* No history is kept, so there is one sample, of now, or none. */
int e2b_metrics(struct http_call *call, struct error *error)
{
	int64_t now_s = g_get_real_time() / G_USEC_PER_SEC, start_s = 0, end_s = now_s;
	cleanup_sandbox struct sandbox *sandbox = e2b_named_sandbox(call, error);
	if (!sandbox || e2b_query_number(call, "start", 0, INT64_MAX, &start_s, error) < 0 ||
	    e2b_query_number(call, "end", 0, INT64_MAX, &end_s, error) < 0)
		return -1;
	if (start_s > now_s || end_s < now_s - METRIC_SLACK_S)
		return http_reply_json(call, 200, json_array(), error);

	struct sandbox_usage usage;
	if (sandbox_measure(sandbox, &usage, error) < 0)
		return -1;
	cleanup_spec struct sandbox_spec spec = sandbox_status(sandbox).spec;
	/* clang-format off */
	return http_reply_json(call, 200, json_pack("[{so sI si sf sI sI sI sI sI}]",
		"timestamp", time_to_json(now_s * G_USEC_PER_SEC),
		"timestampUnix", (json_int_t)now_s,
		"cpuCount", (int)limits_cores(&spec.limits),
		"cpuUsedPct", usage.cpu_percent,
		"memUsed", (json_int_t)usage.memory_bytes,
		"memCache", (json_int_t)usage.cache_bytes,
		"memTotal", (json_int_t)spec.limits.memory_bytes,
		"diskUsed", (json_int_t)usage.disk_bytes,
		"diskTotal", (json_int_t)spec.limits.disk_bytes), error);
	/* clang-format on */
}
