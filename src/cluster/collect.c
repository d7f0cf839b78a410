/* Lists that have no pages: each server gives its own, and they are merged by time. */
#include "cluster/internal.h"
#include "images/images.h"
#include "sandbox/core/volumes.h"
#include "sandbox/snapshots/snapshots.h"
#include "util/json_text.h"

typedef json_t *lister(const struct api *api, uint64_t tenant, const json_t *filter, struct error *error);

static json_t *own_runs(const struct api *api, uint64_t tenant, const json_t *filter,
			struct error *error G_GNUC_UNUSED)
{
	return history_list(registry_history(api->registry), tenant,
			    json_string_value(json_object_get(filter, "sandbox")),
			    json_integer_value(json_object_get(filter, "limit")));
}

static json_t *own_snapshots(const struct api *api, uint64_t tenant, const json_t *filter G_GNUC_UNUSED,
			     struct error *error)
{
	return snapshots_list(api->registry, tenant, error);
}

static json_t *own_volumes(const struct api *api, uint64_t tenant, const json_t *filter G_GNUC_UNUSED,
			   struct error *error)
{
	return volumes_list(api->registry, tenant, error);
}

static json_t *own_images(const struct api *api, uint64_t tenant G_GNUC_UNUSED,
			  const json_t *filter G_GNUC_UNUSED, struct error *error)
{
	return images_list(api->engine->images_home, error);
}

static const struct kind {
	const char *name;
	lister *list;
	const char *time; /* the member to sort by */
	bool is_newest_first;
} kinds[COLLECTION_COUNT] = {
	[COLLECTION_RUNS] = { "runs", own_runs, "ended_at", true },
	[COLLECTION_SNAPSHOTS] = { "snapshots", own_snapshots, "created_at" },
	[COLLECTION_VOLUMES] = { "volumes", own_volumes, "created_at" },
	[COLLECTION_IMAGES] = { "images", own_images, "created_at" },
};

int answer_collect(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) request = http_body_json(call, PEER_BODY_BYTES, error);
	if (!request)
		return -1;
	for (const struct kind *kind = kinds; kind < kinds + COLLECTION_COUNT; kind++) {
		if (!g_str_equal(kind->name, http_param(call, "kind")))
			continue;
		json_t *items = kind->list(cluster_of(call)->api,
					   json_integer_value(json_object_get(request, "tenant")),
					   json_object_get(request, "filter"), error);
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
	g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
	/* Several servers may have one image. */
	for (size_t i = 0; i < all->len && json_array_size(items) < limit; i++)
		if (g_hash_table_add(ids,
				     (char *)json_string_value(json_object_get(all->pdata[i], "id")) ?: ""))
			json_array_append(items, all->pdata[i]);
	return items;
}

json_t *cluster_collect(struct http_call *call, enum collection collection, const json_t *filter,
			struct error *error)
{
	const struct kind *kind = &kinds[collection];
	struct cluster *cluster = cluster_of(call);
	json_t *own = kind->list(api_of(call), api_tenant(call), filter, error);
	if (own && http_reserve(call, 2 * json_footprint(own), error) < 0)
		g_clear_pointer(&own, json_decref);
	if (!own || !cluster)
		return own;

	g_autofree char *path = g_strconcat("lists/", kind->name, NULL);
	g_autoptr(json_t) request =
		json_pack("{sI sO?}", "tenant", (json_int_t)api_tenant(call), "filter", filter);
	g_autoptr(json_t) lists = rpc_call_all(cluster, path, request);
	report_missing(call, lists, NULL);
	json_array_insert_new(lists, MIN(cluster->config.number, json_array_size(lists)), own);
	return merge(kind, lists, (size_t)json_integer_value(json_object_get(filter, "limit")) ?: SIZE_MAX);
}
