/* The routes that list and show recent runs. */
#include "api/rest/rest.h"
#include "api/rest/routes.h"
#include "cluster/cluster.h"

int route_list_runs(struct http_call *call, struct error *error)
{
	uint64_t limit = REST_DEFAULT_PAGE_SIZE;
	if (rest_allow_query(call, error, "sandbox", "limit") < 0 ||
	    rest_query_number(call, "limit", 1, REST_MAX_PAGE_SIZE, &limit, error) < 0)
		return -1;
	g_autoptr(json_t) filter = json_pack("{so si}", "sandbox", text_or_null(http_query(call, "sandbox")),
					     "limit", (int)limit);
	return rest_reply_items(call, cluster_collect(call, COLLECTION_RUNS, filter, error), error);
}

int route_get_run(struct http_call *call, struct error *error)
{
	if (rest_allow_query(call, error) < 0)
		return -1;
	json_t *run = history_find(registry_history(api_of(call)->registry), api_tenant(call),
				   http_param(call, "run"), error);
	return run ? http_reply_json(call, 200, run, error) : -1;
}
