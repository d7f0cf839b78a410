#include "api/e2b/e2b.h"

#include <inttypes.h>

json_t *e2b_error_to_json(int status, const struct error *error)
{
	return json_pack("{si so}", "code", status, "message", text_or_null(error->message));
}

void e2b_reply_error(struct http_call *call, int status, const struct error *error)
{
	http_reply_json(call, status, e2b_error_to_json(status, error), &(struct error){ 0 });
}

void e2b_reply_sandbox_error(struct http_call *call, int status, const struct error *error)
{
	/* The SDKs look for "was not found". */
	static const struct error gone = {
		.message = "The sandbox was not found: it was killed, its timeout passed, or it is paused"
	};
	if (status == E2B_STATUS_GONE || e2b_sandbox_has_gone(call))
		e2b_reply_error(call, E2B_STATUS_GONE, &gone);
	else
		e2b_reply_error(call, status, error);
}

int e2b_read(const json_t *object, const struct field *fields, void *base, struct error *error)
{
	if (object && !json_is_object(object) && !json_is_null(object))
		return fail(error, ERROR_INVALID, "expected an object with `%s`", fields->name);
	g_autoptr(json_t) known = json_object();
	for (const struct field *field = fields; field->name; field++)
		json_object_set(known, field->name, json_object_get(object, field->name));
	return fields_read(known, &(struct field_set){ fields, base }, 1, error);
}

int e2b_read_body(struct http_call *call, const struct field *fields, void *base, struct error *error)
{
	g_autoptr(json_t) body = http_body_json(call, E2B_BODY_BYTES, error);
	return body ? e2b_read(body, fields, base, error) : -1;
}

int e2b_query_number(const struct http_call *call, const char *name, int64_t least, int64_t most,
		     int64_t *number, struct error *error)
{
	const char *text = http_query(call, name);
	if (text && !g_ascii_string_to_signed(text, 10, least, most, number, NULL))
		return fail(error, ERROR_INVALID,
			    "the query parameter `%s` must be a whole number from %" PRId64 " to %" PRId64,
			    name, least, most);
	return 0;
}

char **e2b_mark_environment(char **variables, const struct sandbox *sandbox)
{
	variables = g_environ_setenv(variables, "E2B_SANDBOX", "true", FALSE);
	return g_environ_setenv(variables, "E2B_SANDBOX_ID", sandbox_id(sandbox), FALSE);
}
