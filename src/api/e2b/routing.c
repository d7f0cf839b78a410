/* Which of a cluster's servers answers each route. */
#include "cluster/routing.h"
#include "api/e2b/e2b.h"
#include "api/e2b/routes.h"

static int place_sandbox(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) body = routing_peek(call, E2B_BODY_BYTES, error);
	struct resource template = resource_in(body, "templateID", RESOURCE_SNAPSHOT_OR_IMAGE);
	if (template.name && e2b_is_default_template(template.name))
		template.name = NULL;
	const struct placement placement = {
		.claims = { { RESOURCE_IDEMPOTENCY_KEY, http_header(call, "Idempotency-Key") } },
		.needs = { template },
		.mounts = json_object_get(body, "volumeMounts"),
		.mount_member = "name",
	};
	return body ? routing_place(call, &placement, error) : -1;
}

const struct http_route e2b_control_routing[] = {
	{ "POST", "/sandboxes", place_sandbox },
	{ "POST", "/v2/sandboxes", place_sandbox },
	{ "POST", "/sandboxes/{id}/snapshots", routing_snapshot },
	{ "DELETE", "/templates/{snapshot}", routing_by_snapshot },
	{ "*", "/sandboxes/{id}/{rest...}", routing_by_id },
	{ "*", "/v2/sandboxes/{id}/{rest...}", routing_by_id },
	{ 0 },
};

static int by_header(struct http_call *call, struct error *error)
{
	return routing_to_owner(call, http_header(call, E2B_SANDBOX_HEADER), error);
}

/* A signed URL does not name its sandbox. */
static int by_signature(struct http_call *call, struct error *error)
{
	return (http_query(call, "signature") ? routing_to_admitter : by_header)(call, error);
}

const struct http_route e2b_sandbox_routing[] = {
	{ "*", "/files", by_signature },
	{ "*", "/{rest...}", by_header },
	{ 0 },
};
