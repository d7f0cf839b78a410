/* The routes that create, list and delete volumes. */
#include "sandbox/core/volumes.h"

#include "api/rest/rest.h"
#include "api/rest/routes.h"
#include "cluster/cluster.h"

int route_create_volume(struct http_call *call, struct error *error)
{
	g_autofree char *name = NULL;
	if (rest_allow_query(call, error) < 0 ||
	    rest_read_body(call, &(struct field_set){ rest_name_fields, (void *)&name }, 1, error) < 0)
		return -1;
	json_t *volume = volume_create(api_of(call)->registry, api_tenant(call), name, error);
	return volume ? http_reply_json(call, 201, volume, error) : -1;
}

int route_list_volumes(struct http_call *call, struct error *error)
{
	if (rest_allow_query(call, error) < 0)
		return -1;
	return rest_reply_items(call, cluster_collect(call, COLLECTION_VOLUMES, NULL, error), error);
}

int route_get_volume(struct http_call *call, struct error *error)
{
	if (rest_allow_query(call, error) < 0)
		return -1;
	json_t *volume =
		volume_describe(api_of(call)->registry, api_tenant(call), http_param(call, "volume"), error);
	return volume ? http_reply_json(call, 200, volume, error) : -1;
}

int route_delete_volume(struct http_call *call, struct error *error)
{
	if (rest_allow_query(call, error) < 0)
		return -1;
	return volume_delete(api_of(call)->registry, api_tenant(call), http_param(call, "volume"), error);
}
