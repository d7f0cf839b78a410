#include "api/mcp/routing.h"

#include "api/mcp/protocol.h"
#include "api/mcp/resources.h"
#include "cluster/routing.h"
#include "sandbox/core/default.h"

/* The request that decides the server: in a batch, the first that needs a sandbox. NULL if none does. */
static json_t *first_call(json_t *message)
{
	for (size_t i = 0; i < json_array_size(message); i++)
		if (mcp_needs_sandbox(json_array_get(message, i)))
			return json_array_get(message, i);
	return json_is_object(message) && mcp_needs_sandbox(message) ? message : NULL;
}

static bool has_cancel(const json_t *message)
{
	for (size_t i = 0; i < json_array_size(message); i++)
		if (mcp_is_method(json_array_get(message, i), "notifications/cancelled"))
			return true;
	return mcp_is_method(message, "notifications/cancelled");
}

static char *sandbox_named_by(const json_t *request)
{
	json_t *params = json_object_get(request, "params");
	if (mcp_is_method(request, "resources/read"))
		return resource_sandbox(json_string_value(json_object_get(params, "uri")) ?: "");
	return g_strdup(json_string_value(json_object_get(json_object_get(params, "arguments"), "sandbox")));
}

static int route_to_sandbox(struct http_call *call, const json_t *request, struct error *error)
{
	g_autofree char *name = sandbox_named_by(request);
	if (name && name[0] && !g_str_equal(name, DEFAULT_SANDBOX_NAME))
		return routing_to_holder(call, (struct resource){ RESOURCE_SANDBOX, name }, error);
	const struct placement placement = { { { RESOURCE_SANDBOX, DEFAULT_SANDBOX_NAME } },
					     .is_implied = true };
	return routing_place(call, &placement, error);
}

int mcp_reply_transient_failure(struct http_call *call, const json_t *message, struct error *error)
{
	bool is_transient = error->kind == ERROR_UNAVAILABLE || error->kind == ERROR_BUSY;
	if (!is_transient || json_is_array(message) || http_reply_has_begun(call))
		return -1;
	return http_reply_json(call, 200, rpc_error(message, RPC_INTERNAL_ERROR, "%s", error->message),
			       error);
}

static int route_message(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) message = routing_peek(call, REQUEST_MAX_BYTES, error);
	if (!message)
		return -1;
	/* A batch with a call goes to one server even if it also cancels, or each would run the call. */
	json_t *request = first_call(message);
	if (!request)
		return (has_cancel(message) ? routing_to_all : http_serve)(call, error);
	return route_to_sandbox(call, request, error) == 0
		       ? 0
		       : mcp_reply_transient_failure(call, message, error);
}

const struct http_route mcp_routing[] = {
	{ "POST", "/mcp", route_message },
	{ "DELETE", "/mcp", routing_to_all },
	{ 0 },
};
