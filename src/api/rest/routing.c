/* Which of a cluster's servers answers each route. */
#include "cluster/routing.h"
#include "api/rest/rest.h"
#include "api/rest/routes.h"
#include "cluster/cluster.h"

static struct placement placement_of(const json_t *body)
{
	return (struct placement){
		.needs = { resource_in(body, "snapshot", RESOURCE_SNAPSHOT),
			   resource_in(body, "image", RESOURCE_IMAGE) },
		.mounts = json_object_get(body, "volumes"),
		.mount_member = "volume",
	};
}

static int place_run(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) body = routing_peek(call, REQUEST_MAX_BYTES, error);
	const struct placement placement = placement_of(body);
	return body ? routing_place(call, &placement, error) : -1;
}

static int place_sandbox(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) body = routing_peek(call, REST_SMALL_BODY_BYTES, error);
	struct placement placement = placement_of(body);
	placement.claims[0] = resource_in(body, "name", RESOURCE_SANDBOX);
	placement.claims[1] =
		(struct resource){ RESOURCE_IDEMPOTENCY_KEY, http_header(call, "Idempotency-Key") };
	return body ? routing_place(call, &placement, error) : -1;
}

static int to_image_holder(struct http_call *call, struct error *error)
{
	return routing_to_holder(call, (struct resource){ RESOURCE_IMAGE, http_param(call, "name") }, error);
}

const struct http_route rest_routing[] = {
	{ "POST", "/v1/run", place_run },
	{ "POST", "/v1/agent", place_run },
	{ "POST", "/v1/sandboxes", place_sandbox },
	{ "POST", "/v1/sandboxes/{id}/fork", routing_fork },
	{ "POST", "/v1/sandboxes/{id}/snapshot", routing_snapshot },
	{ "*", "/v1/sandboxes/{id}/{rest...}", routing_by_id },
	{ "GET", "/v1/runs/{id}", routing_by_id },
	{ "*", "/v1/snapshots/{snapshot}", routing_by_snapshot },
	{ "POST", "/v1/volumes", routing_new_volume },
	{ "*", "/v1/volumes/{volume}", routing_by_volume },
	{ "GET", "/v1/images/{name}", to_image_holder },
	{ "DELETE", "/v1/images/{name}", routing_to_each_copy },
	{ "POST", "/v1/keys", routing_key_change },
	{ "DELETE", "/v1/keys/{id}", routing_key_change },
	{ 0 },
};

int route_list_servers(struct http_call *call, struct error *error)
{
	if (rest_allow_query(call, error) < 0)
		return -1;
	return rest_reply_items(call, cluster_describe(call), error);
}
