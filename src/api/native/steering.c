/* Which of a cluster's servers answers each route. */
#include "api/cluster/cluster.h"
#include "api/cluster/steer.h"
#include "api/native/native.h"
#include "api/native/routes.h"

static int to_owner(struct http_call *call, struct error *error)
{
	return steer_to_owner(call, http_param(call, "id"), error);
}

static int to_room_for_one_run(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) body = steer_peek(call, REQUEST_MAX_BYTES, error);
	return body ? steer_to_room(call, &(struct placement){ 0 }, error) : -1;
}

static int to_room(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) body = steer_peek(call, NATIVE_SMALL_BODY_BYTES, error);
	const struct placement placement = {
		.claims = { { HOLDING_SANDBOX, json_string_value(json_object_get(body, "name")) },
			    { HOLDING_IDEMPOTENCY_KEY, http_header(call, "Idempotency-Key") } },
	};
	return body ? steer_to_room(call, &placement, error) : -1;
}

const struct http_route native_steering[] = {
	{ "*", "/v1/sandboxes/{id}/{rest...}", to_owner },
	{ "GET", "/v1/runs/{id}", to_owner },
	{ "POST", "/v1/run", to_room_for_one_run },
	{ "POST", "/v1/sandboxes", to_room },
	{ "POST", "/v1/keys", steer_key_change },
	{ "DELETE", "/v1/keys/{id}", steer_key_change },
	{ 0 },
};

int route_list_servers(struct http_call *call, struct error *error)
{
	if (native_allow_query(call, error) < 0)
		return -1;
	return http_reply_json(call, 200, json_pack("{so sn}", "items", cluster_describe(call), "next"),
			       error);
}
