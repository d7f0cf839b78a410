/* The routes that create, list and revoke API keys. */
#include "api/rest/rest.h"
#include "api/rest/routes.h"
#include "util/json_text.h"

static struct keys *keys_of(const struct http_call *call, struct error *error)
{
	if (api_tenant(call) == TENANT_FIRST)
		return api_of(call)->keys;
	error_set(error, ERROR_DENIED, "only the server's first key can manage keys");
	return NULL;
}

int route_create_key(struct http_call *call, struct error *error)
{
	g_autofree char *name = NULL;
	struct keys *keys = keys_of(call, error);
	if (!keys || rest_allow_query(call, error) < 0 ||
	    rest_read_body(call, &(struct field_set){ rest_name_fields, (void *)&name }, 1, error) < 0)
		return -1;
	json_t *key = keys_create(keys, name, error);
	return key ? http_reply_json(call, 201, key, error) : -1;
}

int route_list_keys(struct http_call *call, struct error *error)
{
	struct keys *keys = keys_of(call, error);
	if (!keys || rest_allow_query(call, error) < 0)
		return -1;
	g_autoptr(json_t) items = keys_list(keys, error);
	if (!items || http_reserve(call, 2 * json_footprint(items), error) < 0)
		return -1;
	return rest_reply_items(call, g_steal_pointer(&items), error);
}

int route_revoke_key(struct http_call *call, struct error *error)
{
	bool purge = false;
	struct keys *keys = keys_of(call, error);
	if (!keys || rest_allow_query(call, error, "purge") < 0 ||
	    rest_query_boolean(call, "purge", &purge, error) < 0)
		return -1;
	return keys_revoke(keys, http_param(call, "id"), purge, error);
}
