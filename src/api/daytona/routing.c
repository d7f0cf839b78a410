/* Which of a cluster's servers answers each route. */
#include "cluster/routing.h"
#include "api/daytona/daytona.h"

#define API DAYTONA_PREFIX

/* The default snapshot is on every server, so it ties a request to none. */
static struct resource snapshot_named(const char *name)
{
	return (struct resource){ RESOURCE_SNAPSHOT,
				  g_strcmp0(name, DAYTONA_DEFAULT_SNAPSHOT) == 0 ? NULL : name };
}

static int to_sandbox(struct http_call *call, struct error *error)
{
	return routing_to_holder(call, (struct resource){ RESOURCE_SANDBOX, http_param(call, "id") }, error);
}

static int to_snapshot(struct http_call *call, struct error *error)
{
	return routing_to_holder(call, snapshot_named(http_param(call, "snapshot")), error);
}

static int place_new_sandbox(struct http_call *call, enum resource_kind claimed_kind, struct error *error)
{
	g_autoptr(json_t) body = routing_peek(call, DAYTONA_SMALL_BODY_BYTES, error);
	g_autofree char *image = daytona_requested_image(body);
	const struct placement placement = {
		.claims = { resource_in(body, "name", claimed_kind) },
		.needs = { snapshot_named(json_string_value(json_object_get(body, "snapshot"))),
			   { RESOURCE_IMAGE, image } },
		.mounts = json_object_get(body, "volumes"),
		.mount_member = "volumeId",
	};
	return body ? routing_place(call, &placement, error) : -1;
}

static int place_sandbox(struct http_call *call, struct error *error)
{
	return place_new_sandbox(call, RESOURCE_SANDBOX, error);
}

static int place_image_snapshot(struct http_call *call, struct error *error)
{
	return place_new_sandbox(call, RESOURCE_SNAPSHOT, error);
}

const struct http_route daytona_routing[] = {
	{ "POST", API "/sandbox", place_sandbox },
	{ "POST", API "/sandbox/{id}/fork", routing_fork },
	{ "POST", API "/sandbox/{id}/snapshot", routing_snapshot },
	{ "*", API "/sandbox/{id}/{rest...}", to_sandbox },
	{ "*", DAYTONA_TOOLBOX "/{id}/{rest...}", to_sandbox },
	{ "POST", API "/snapshots", place_image_snapshot },
	{ "*", API "/snapshots/{snapshot}/{rest...}", to_snapshot },
	{ "POST", API "/volumes", routing_new_volume },
	{ "GET", API "/volumes/by-name/{volume}", routing_by_volume },
	{ "*", API "/volumes/{volume}", routing_by_volume },
	{ 0 },
};
