/* The latest runs. */
#include "api/cluster/cluster.h"
#include "api/native/native.h"
#include "api/native/routes.h"

enum {
	DEFAULT_PAGE = 100,
	LARGEST_PAGE = 1000
};

int route_list_runs(struct http_call *call, struct error *error)
{
	uint64_t limit = DEFAULT_PAGE;
	if (native_allow_query(call, error, "sandbox", "limit") < 0 ||
	    native_query_number(call, "limit", 1, LARGEST_PAGE, &limit, error) < 0)
		return -1;
	g_autoptr(json_t) filter = json_pack("{so si}", "sandbox", text_or_null(http_query(call, "sandbox")),
					     "limit", (int)limit);
	json_t *items = cluster_collect(call, COLLECTION_RUNS, filter, error);
	return items ? http_reply_json(call, 200, json_pack("{so sn}", "items", items, "next"), error) : -1;
}

int route_get_run(struct http_call *call, struct error *error)
{
	if (native_allow_query(call, error) < 0)
		return -1;
	json_t *run = history_find(registry_history(api_of(call)->registry), api_tenant(call),
				   http_param(call, "run"), error);
	return run ? http_reply_json(call, 200, run, error) : -1;
}
