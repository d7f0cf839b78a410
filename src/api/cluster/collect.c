/* Lists that have no pages: each server gives its own, and they are merged by time. */
#include "api/cluster/internal.h"

static json_t *own_runs(struct registry *registry, uint64_t tenant, const json_t *filter, struct error *error)
{
	(void)error;
	return history_list(registry_history(registry), tenant,
			    json_string_value(json_object_get(filter, "sandbox")),
			    json_integer_value(json_object_get(filter, "limit")));
}

static const struct kind {
	const char *name;
	json_t *(*list)(struct registry *registry, uint64_t tenant, const json_t *filter,
			struct error *error);
	const char *time; /* the member to sort by */
	bool is_newest_first;
} kinds[COLLECTION_COUNT] = {
	[COLLECTION_RUNS] = { "runs", own_runs, "ended_at", true },
};

int collect_answer(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) question = http_body_json(call, PEER_BODY_BYTES, error);
	if (!question)
		return -1;
	for (const struct kind *kind = kinds; kind < kinds + COLLECTION_COUNT; kind++) {
		if (!g_str_equal(kind->name, http_param(call, "kind")))
			continue;
		json_t *items = kind->list(cluster_of(call)->api->registry,
					   json_integer_value(json_object_get(question, "tenant")),
					   json_object_get(question, "filter"), error);
		return items ? http_reply_json(call, 200, items, error) : -1;
	}
	return fail(error, ERROR_NOT_FOUND, "this server has no such list");
}

static int by_time(const void *a, const void *b, void *user)
{
	const struct kind *kind = user;
	int order = g_strcmp0(json_string_value(json_object_get(*(json_t *const *)a, kind->time)),
			      json_string_value(json_object_get(*(json_t *const *)b, kind->time)));
	return kind->is_newest_first ? -order : order;
}

/* The sort is stable and @lists is by number, so every server gives the same order. */
static json_t *merge(const struct kind *kind, const json_t *lists, size_t limit)
{
	g_autoptr(GPtrArray) all = g_ptr_array_new();
	for (size_t i = 0; i < json_array_size(lists); i++)
		for (size_t j = 0; j < json_array_size(json_array_get(lists, i)); j++)
			g_ptr_array_add(all, json_array_get(json_array_get(lists, i), j));
	g_ptr_array_sort_with_data(all, by_time, (void *)kind);
	json_t *items = json_array();
	for (size_t i = 0; i < MIN(all->len, limit); i++)
		json_array_append(items, all->pdata[i]);
	return items;
}

json_t *cluster_collect(struct http_call *call, enum collection collection, const json_t *filter,
			struct error *error)
{
	const struct kind *kind = &kinds[collection];
	struct cluster *cluster = cluster_of(call);
	json_t *own = kind->list(api_of(call)->registry, api_tenant(call), filter, error);
	if (!own || !cluster)
		return own;

	g_autofree char *path = g_strconcat("lists/", kind->name, NULL);
	g_autoptr(json_t) question =
		json_pack("{sI sO?}", "tenant", (json_int_t)api_tenant(call), "filter", filter);
	g_autoptr(json_t) lists = ask_all(cluster, path, question);
	report_missing(call, lists, NULL);
	json_array_insert_new(lists, MIN(cluster->config.number, json_array_size(lists)), own);
	return merge(kind, lists, (size_t)json_integer_value(json_object_get(filter, "limit")) ?: SIZE_MAX);
}
