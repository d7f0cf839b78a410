#include "api/daytona/daytona.h"

#include <inttypes.h>
#include <signal.h>

#include "util/tokens.h"

struct sandbox *daytona_sandbox(struct http_call *call, struct error *error)
{
	struct registry *registry = api_of(call)->registry;
	const char *id = http_param(call, "id");
	return registry_find(registry, api_tenant(call), id, error)
		       ?: registry_find_named(registry, api_tenant(call), id, &(struct error){ 0 });
}

int daytona_use_sandbox(struct http_call *call, struct sandbox_use *use, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = daytona_sandbox(call, error);
	return sandbox ? sandbox_use_begin(use, sandbox, error) : -1;
}

int daytona_read_body(struct http_call *call, const struct field *fields, void *base, struct error *error)
{
	g_autoptr(json_t) body = http_body_json(call, REQUEST_MAX_BYTES, error);
	return body ? fields_read(body, &(struct field_set){ fields, base }, 1, error) : -1;
}

json_t *daytona_read_named(struct http_call *call, char **name, struct error *error)
{
	g_autoptr(json_t) body = http_body_json(call, DAYTONA_SMALL_BODY_BYTES, error);
	json_t *value = json_object_get(body, "name");
	if (value && !json_is_null(value) &&
	    read_string(&(struct field){ "name" }, value, (void *)name, error) < 0)
		return NULL;
	json_object_del(body, "name");
	return g_steal_pointer(&body);
}

int daytona_ignore_field(const struct field *field G_GNUC_UNUSED, json_t *value G_GNUC_UNUSED,
			 void *target G_GNUC_UNUSED, struct error *error G_GNUC_UNUSED)
{
	return 0;
}

const char *daytona_required_query(const struct http_call *call, const char *name, struct error *error)
{
	const char *value = http_query(call, name);
	return daytona_require(value && *value ? value : NULL, name, error) < 0 ? NULL : value;
}

int daytona_require(const void *value, const char *name, struct error *error)
{
	return value ? 0 : fail(error, ERROR_INVALID, "`%s` is required", name);
}

int daytona_parse_number(const char *text, const char *name, int64_t least, int64_t most, int64_t *number,
			 struct error *error)
{
	if (text && !g_ascii_string_to_signed(text, 10, least, most, number, NULL))
		return fail(error, ERROR_INVALID, "`%s` must be a whole number from %" PRId64 " to %" PRId64,
			    name, least, most);
	return 0;
}

json_t *daytona_error_body(const struct http_call *call, int status, const char *code, const char *message)
{
	const char *target = http_target(call);
	return json_pack("{si so so so so ss* ss*}", "statusCode", status, "message", text_or_null(message),
			 "timestamp", time_to_json(g_get_real_time()), "path",
			 text_to_json(target, strcspn(target, "?")), "method",
			 text_or_null(http_method(call)), "code", code, "source",
			 code ? "DAYTONA_DAEMON" : NULL);
}

int daytona_reply_error(struct http_call *call, int status, const char *code, struct error *error)
{
	return http_reply_json(call, status, daytona_error_body(call, status, code, error->message), error);
}

int daytona_unsupported(const char *feature, struct error *error)
{
	return fail(error, ERROR_INVALID, "%s is not supported by Sandlot", feature);
}

bool daytona_is_user(const struct box_view *view, const char *name)
{
	g_autofree char *number = g_strdup_printf("%u", box_uid(view));
	return g_strcmp0(name, box_user(view)) == 0 || g_str_equal(name, number) ||
	       (g_str_equal(name, "daytona") && box_uid(view) != 0);
}

int daytona_exit_code(const struct run_result *result)
{
	if (result->exit_code >= 0)
		return result->exit_code;
	if (result->signal)
		return 128 + result->signal;
	return result->started ? 128 + SIGKILL : -1;
}
