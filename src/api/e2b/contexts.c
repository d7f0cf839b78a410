/* The interpreter's contexts. Each language's default has an id of its own here: "default-python", say. */
#include <string.h>

#include "api/e2b/e2b.h"
#include "api/e2b/routes.h"

#define DEFAULT_PREFIX DEFAULT_CONTEXT "-"

struct context_name e2b_context_name(const char *id)
{
	const struct language *language =
		g_str_has_prefix(id, DEFAULT_PREFIX)
			? language_named(id + strlen(DEFAULT_PREFIX), &(struct error){ 0 })
			: NULL;
	return (struct context_name){ KIND_CONTEXT, language ? DEFAULT_CONTEXT : id, language };
}

static json_t *describe_context(const json_t *context)
{
	json_t *id = json_object_get(context, "id");
	json_t *language = json_object_get(context, "language");
	bool is_default = g_str_equal(json_string_value(id), DEFAULT_CONTEXT);
	return json_pack("{so sO sO}", "id",
			 is_default ? json_sprintf(DEFAULT_PREFIX "%s", json_string_value(language))
				    : json_incref(id),
			 "language", language, "cwd", json_object_get(context, "cwd"));
}

int e2b_create_context(struct http_call *call, struct error *error)
{
	struct new_context_params {
		const struct language *language;
		char *cwd;
	} params = { LANGUAGE_PYTHON };
	static const struct field fields[] = {
		{ "language", read_language, offsetof(struct new_context_params, language) },
		{ "cwd", read_string, offsetof(struct new_context_params, cwd) },
		{ NULL },
	};
	int status = e2b_read_body(call, fields, &params, error);
	g_autofree char *cwd = params.cwd;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (status < 0 || e2b_use_sandbox(call, &use, error) < 0)
		return -1;
	g_autoptr(json_t) context = contexts_create(&use, params.language, cwd, error);
	return context ? http_reply_json(call, 200, describe_context(context), error) : -1;
}

int e2b_list_contexts(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (e2b_use_sandbox(call, &use, error) < 0)
		return -1;
	/* E2B lists JavaScript's default before its first use. Where there is no Node.js, it is left out. */
	struct context_name javascript = e2b_context_name(DEFAULT_PREFIX "javascript");
	contexts_touch(&use, &javascript, error);
	g_autoptr(json_t) contexts = contexts_list(&use, KIND_CONTEXT, error);
	if (!contexts)
		return -1;
	/* The defaults come first, so that the last is the newest that the caller made. */
	json_t *items = json_array();
	size_t default_count = 0;
	for (size_t i = 0; i < json_array_size(contexts); i++) {
		json_t *item = describe_context(json_array_get(contexts, i));
		bool is_default = e2b_context_name(json_string_value(json_object_get(item, "id"))).language;
		json_array_insert_new(items, is_default ? default_count++ : i, item);
	}
	return http_reply_json(call, 200, items, error);
}

static int apply_to_context(struct http_call *call, context_action *action, struct error *error)
{
	struct context_name name = e2b_context_name(http_param(call, "context"));
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	return e2b_use_sandbox(call, &use, error) < 0 ? -1 : action(&use, &name, error);
}

int e2b_restart_context(struct http_call *call, struct error *error)
{
	return apply_to_context(call, contexts_restart, error);
}

int e2b_delete_context(struct http_call *call, struct error *error)
{
	return apply_to_context(call, contexts_delete, error);
}
