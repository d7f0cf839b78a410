/* The routes of contexts and of persistent shells. */
#include "sandbox/contexts/contexts.h"
#include "api/rest/rest.h"
#include "api/rest/routes.h"

int route_create_context(struct http_call *call, struct error *error)
{
	const struct language *language = NULL;
	g_autofree char *cwd = NULL;
	const struct field_set sets[] = {
		{ (const struct field[]){ { "language", read_language }, { NULL } }, &language },
		{ (const struct field[]){ { "cwd", read_string }, { NULL } }, &cwd },
	};
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (rest_allow_query(call, error) < 0 || rest_read_body(call, sets, G_N_ELEMENTS(sets), error) < 0 ||
	    rest_use_sandbox(call, &use, error) < 0)
		return -1;
	json_t *context = contexts_create(&use, language, cwd, error);
	return context ? http_reply_json(call, 201, context, error) : -1;
}

static int reply_list(struct http_call *call, enum context_kind kind, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (rest_allow_query(call, error) < 0 || rest_use_sandbox(call, &use, error) < 0)
		return -1;
	return rest_reply_items(call, contexts_list(&use, kind, error), error);
}

int route_list_contexts(struct http_call *call, struct error *error)
{
	return reply_list(call, KIND_CONTEXT, error);
}

int route_list_shells(struct http_call *call, struct error *error)
{
	return reply_list(call, KIND_SHELL, error);
}

/* Applies @action to the context or shell that the path's {context} or {shell} names. */
static int apply_to_context(struct http_call *call, context_action *action, struct error *error)
{
	const char *shell = http_param(call, "shell");
	struct context_name name = { shell ? KIND_SHELL : KIND_CONTEXT,
				     shell ? shell : http_param(call, "context") };
	if ((shell ? rest_allow_query(call, error) : rest_allow_query(call, error, "language")) < 0)
		return -1;
	const char *language = http_query(call, "language");
	name.language = language ? language_named(language, error) : NULL;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if ((language && !name.language) || rest_use_sandbox(call, &use, error) < 0)
		return -1;
	return action(&use, &name, error);
}

int route_interrupt_context(struct http_call *call, struct error *error)
{
	return apply_to_context(call, contexts_interrupt, error);
}

int route_restart_context(struct http_call *call, struct error *error)
{
	return apply_to_context(call, contexts_restart, error);
}

int route_delete_context(struct http_call *call, struct error *error)
{
	return apply_to_context(call, contexts_delete, error);
}
