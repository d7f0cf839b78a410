/*
 * Lists of sandboxes. The cursor is a time, which every server can page by, so their pages need only merging.
 */
#include "cluster/internal.h"
#include "sandbox/core/summary.h"

int answer_list(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) request = http_body_json(call, PEER_BODY_BYTES, error);
	if (!request)
		return -1;
	const struct sandbox_query query = {
		.tenant = json_integer_value(json_object_get(request, "tenant")),
		.name = json_string_value(json_object_get(request, "name")),
		.labels = json_object_get(request, "labels"),
		.state = json_integer_value(json_object_get(request, "state")),
		.after = json_integer_value(json_object_get(request, "after")),
		.limit = json_integer_value(json_object_get(request, "limit")),
	};
	int64_t next = 0;
	g_autoptr(GPtrArray) page = registry_list(cluster_of(call)->api->registry, &query, &next);
	json_t *items = json_array();
	for (unsigned i = 0; i < page->len; i++)
		json_array_append_new(items, sandbox_summary_write(page->pdata[i]));
	return http_reply_json(call, 200, json_pack("{so sb}", "items", items, "more", next != 0), error);
}

static json_t *fetch_peer_pages(struct cluster *cluster, const struct sandbox_query *query)
{
	/* clang-format off */
	g_autoptr(json_t) request = json_pack("{sI so sO? si sI sI}",
		"tenant", (json_int_t)query->tenant,
		"name", text_or_null(query->name),
		"labels", query->labels,
		"state", (int)query->state,
		"after", (json_int_t)query->after,
		"limit", (json_int_t)query->limit);
	/* clang-format on */
	return rpc_call_all(cluster, "sandboxes", request);
}

/* Returns false if an item cannot be read, as when its server is of a later version. */
static bool add_page(struct registry *registry, GPtrArray *page, const json_t *items)
{
	bool is_whole = true;
	for (size_t i = 0; i < json_array_size(items); i++) {
		struct sandbox *sandbox = sandbox_summary_read(registry, json_array_get(items, i));
		if (sandbox)
			g_ptr_array_add(page, sandbox);
		is_whole = is_whole && sandbox;
	}
	return is_whole;
}

static int64_t time_at(const GPtrArray *page, unsigned index)
{
	return sandbox_created_us(page->pdata[index]);
}

static int by_age(const void *a, const void *b)
{
	int64_t one = sandbox_created_us(*(struct sandbox *const *)a);
	int64_t other = sandbox_created_us(*(struct sandbox *const *)b);
	return (one > other) - (one < other);
}

GPtrArray *cluster_list(struct http_call *call, const struct sandbox_query *query, int64_t *next,
			json_t *missing)
{
	struct registry *registry = api_of(call)->registry;
	if (!cluster_of(call))
		return registry_list(registry, query, next);

	int64_t own_next = 0;
	GPtrArray *page = registry_list(registry, query, &own_next);
	bool has_more = own_next != 0;
	g_autoptr(json_t) answers = fetch_peer_pages(cluster_of(call), query);
	for (size_t i = 0; i < json_array_size(answers); i++) {
		json_t *answer = json_array_get(answers, i);
		has_more |= json_is_true(json_object_get(answer, "more"));
		if (!add_page(registry, page, json_object_get(answer, "items")))
			json_array_set_new(answers, i, json_null());
	}
	report_missing(call, answers, missing);

	g_ptr_array_sort(page, by_age);
	unsigned length = query->limit ? MIN(query->limit, page->len) : page->len;
	/* Two servers can make a sandbox in the same microsecond, and no cursor falls between those. */
	while (length < page->len && time_at(page, length) == time_at(page, length - 1))
		length++;
	if (next)
		*next = length > 0 && (has_more || length < page->len) ? time_at(page, length - 1) : 0;
	g_ptr_array_set_size(page, (int)length);
	return page;
}
