/* Serve mode: services, and the addresses of previews. */
#include "sandbox/services/services.h"

#include "api/rest/rest.h"
#include "api/rest/routes.h"
#include "base/cleanup.h"
#include "server/serving.h"

enum {
	LONGEST_EXPIRY_S = 366 * 24 * 3600
};

/* Adds `preview_url`, which is also the `url` of a service that has no port on the host. Accepts NULL. */
static json_t *with_preview(const struct http_call *call, const struct sandbox_use *use, json_t *service)
{
	if (!service)
		return NULL;
	g_autoptr(json_t) preview = preview_to_json(api_of(call)->serving, call, sandbox_id(use->sandbox),
						    json_integer_value(json_object_get(service, "port")), 0);
	json_object_set(service, "preview_url", json_object_get(preview, "url"));
	if (json_is_null(json_object_get(service, "url")))
		json_object_set(service, "url", json_object_get(preview, "url"));
	return service;
}

static int use_sandbox_no_query(struct http_call *call, struct sandbox_use *use, struct error *error)
{
	return rest_allow_query(call, error) < 0 ? -1 : rest_use_sandbox(call, use, error);
}

int route_start_service(struct http_call *call, struct error *error)
{
	cleanup_request struct run_request request = RUN_REQUEST_INIT;
	request.door = rest_door_of(call);
	struct service_options options = { .slot_base = serving_slot_base(api_of(call)->serving),
					   .cancel_fd = http_hangup_fd(call) };
	const struct field_set sets[] = { { run_request_fields, &request },
					  { service_option_fields, &options } };
	g_autoptr(json_t) body = http_body_json(call, REQUEST_MAX_BYTES, error);
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (!body || fields_read(body, sets, LENGTH(sets), error) < 0 ||
	    use_sandbox_no_query(call, &use, error) < 0)
		return -1;
	json_t *service = with_preview(call, &use, service_start(&use, &request, &options, error));
	return service ? http_reply_json(call, 201, service, error) : -1;
}

int route_list_services(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (use_sandbox_no_query(call, &use, error) < 0)
		return -1;
	json_t *services = services_list(&use);
	for (size_t i = 0; i < json_array_size(services); i++)
		with_preview(call, &use, json_array_get(services, i));
	return rest_reply_items(call, services, error);
}

int route_get_service(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (use_sandbox_no_query(call, &use, error) < 0)
		return -1;
	json_t *service =
		with_preview(call, &use, service_describe(&use, http_param(call, "service"), error));
	return service ? http_reply_json(call, 200, service, error) : -1;
}

int route_service_logs(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (use_sandbox_no_query(call, &use, error) < 0)
		return -1;
	json_t *text = service_logs(&use, http_param(call, "service"), error);
	return text ? http_reply_json(call, 200, json_pack("{s:o}", "text", text), error) : -1;
}

int route_stop_service(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	return use_sandbox_no_query(call, &use, error) < 0
		       ? -1
		       : service_stop(&use, http_param(call, "service"), error);
}

int route_get_preview(struct http_call *call, struct error *error)
{
	uint64_t expires_in_s = 0;
	guint64 port = 0;
	if (rest_allow_query(call, error, "expires_in") < 0 ||
	    rest_query_number(call, "expires_in", 1, LONGEST_EXPIRY_S, &expires_in_s, error) < 0)
		return -1;
	if (!g_ascii_string_to_unsigned(http_param(call, "port"), 10, 1, UINT16_MAX, &port, NULL))
		return fail(error, ERROR_INVALID, "the port must be a number from 1 to 65535");
	cleanup_sandbox struct sandbox *sandbox = rest_sandbox(call, error);
	if (!sandbox)
		return -1;
	/* Rounded up, so that the token lasts at least as long as was asked. */
	int64_t expires_s = expires_in_s ? g_get_real_time() / G_USEC_PER_SEC + 1 + (int64_t)expires_in_s : 0;
	return http_reply_json(
		call, 200, preview_to_json(api_of(call)->serving, call, sandbox_id(sandbox), port, expires_s),
		error);
}
