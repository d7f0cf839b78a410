#include "api/rest/rest.h"

#include <inttypes.h>

#include "base/cleanup.h"
#include "server/serving.h"

const struct field rest_name_fields[] = { { "name", read_string }, { NULL } };

struct sandbox *rest_sandbox(struct http_call *call, struct error *error)
{
	g_autofree char *id = id_without_host_token(http_param(call, "id"));
	return registry_find(api_of(call)->registry, api_tenant(call), id, error);
}

int rest_use_sandbox(struct http_call *call, struct sandbox_use *use, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = rest_sandbox(call, error);
	return sandbox ? sandbox_use_begin(use, sandbox, error) : -1;
}

enum door rest_door_of(const struct http_call *call)
{
	return g_str_has_prefix(http_header(call, "User-Agent") ?: "", "sandlot/") ? DOOR_CLI_CLIENT
										   : DOOR_REST;
}

int rest_check_query(const struct http_call *call, const char *const *known, struct error *error)
{
	for (const struct http_field *field = http_query_fields(call); field->name; field++)
		if (!g_strv_contains(known, field->name))
			return fail(error, ERROR_INVALID, "unknown query parameter `%.64s`", field->name);
	return 0;
}

int rest_query_number(const struct http_call *call, const char *name, uint64_t least, uint64_t most,
		      uint64_t *number, struct error *error)
{
	const char *text = http_query(call, name);
	if (text && !g_ascii_string_to_unsigned(text, 10, least, most, number, NULL))
		return fail(error, ERROR_INVALID,
			    "the query parameter `%s` must be a whole number from %" PRIu64 " to %" PRIu64,
			    name, least, most);
	return 0;
}

int rest_query_boolean(const struct http_call *call, const char *name, bool *value, struct error *error)
{
	/* A bare name is true. */
	static const char *const words[] = { "true", "false", "1", "0", "" };
	const char *text = http_query(call, name);
	for (size_t i = 0; text && i < LENGTH(words); i++)
		if (g_ascii_strcasecmp(text, words[i]) == 0) {
			*value = i % 2 == 0;
			return 0;
		}
	return text ? fail(error, ERROR_INVALID, "the query parameter `%s` must be true or false", name) : 0;
}

int rest_read_body(struct http_call *call, const struct field_set *sets, size_t set_count,
		   struct error *error)
{
	g_autoptr(json_t) body = http_body_json(call, REST_SMALL_BODY_BYTES, error);
	return body ? fields_read(body, sets, set_count, error) : -1;
}

int rest_reply_items(struct http_call *call, json_t *items, struct error *error)
{
	return items ? http_reply_json(call, 200, json_pack("{so sn}", "items", items, "next"), error) : -1;
}

int rest_send_event(struct http_call *call, const char *name, json_t *data, struct error *error)
{
	g_autoptr(json_t) owned = data;
	g_autoptr(GString) line = json_to_line(owned);
	g_string_truncate(line, line->len - 1);
	return http_events_send(call, name, line->str, error);
}

json_t *rest_error_to_json(const struct error *error)
{
	return json_pack("{s{ss so}}", "error", "code", http_error_code(http_status_of(error->kind)),
			 "message", text_or_null(error->message));
}
