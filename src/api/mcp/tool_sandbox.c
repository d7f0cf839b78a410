/* The tools that act on the sandbox as a whole: `sandbox_status`, `contexts` and `reset_sandbox`. */
#include "api/mcp/describe.h"
#include "api/mcp/tools.h"
#include "base/layout.h"
#include "engine/supply/failover.h"
#include "images/images.h"
#include "sandbox/contexts/contexts.h"
#include "sandbox/processes/background.h"
#include "sandbox/runs/runs.h"
#include "sandbox/services/services.h"

static json_t *show_services(struct tool_call *call)
{
	json_t *services = services_list(&call->use);
	size_t index;
	json_t *service;
	json_array_foreach(services, index, service) {
		answer_line(&call->answer, "Server on port %lld: %s, job %s", field_number(service, "port"),
			    field_text(service, "state"), field_text(service, "process"));
		if (field_number(service, "host_port"))
			g_string_append_printf(call->answer.text, ", slot %lld, http://localhost:%lld",
					       field_number(service, "slot"),
					       field_number(service, "host_port"));
	}
	return services;
}

static json_t *show_jobs(struct tool_call *call)
{
	json_t *list = json_array();
	g_autoptr(GPtrArray) jobs = background_list(&call->use);
	for (unsigned i = 0; i < jobs->len; i++) {
		g_autoptr(json_t) job = background_to_json(jobs->pdata[i], false);
		const char *state = field_text(job, background_result(jobs->pdata[i]) ? "outcome" : "state");
		g_autofree char *command = g_strdelimit(g_strndup(field_text(job, "command"), 60), "\n", ' ');
		answer_line(&call->answer, "Job %s: %s%s%s", field_text(job, "id"), state,
			    command[0] ? ", " : "", command);
		json_array_append_new(list,
				      json_pack("{ss ss}", "job_id", field_text(job, "id"), "state", state));
	}
	return list;
}

static json_t *show_contexts(struct tool_call *call, struct error *error)
{
	json_t *contexts = contexts_list(&call->use, KIND_CONTEXT, error);
	size_t index;
	json_t *context;
	json_array_foreach(contexts, index, context)
		answer_line(&call->answer, "Context %s: %s, %lld cells%s", field_text(context, "id"),
			    field_text(context, "language"), field_number(context, "cells"),
			    json_is_true(json_object_get(context, "busy")) ? ", busy" : "");
	return contexts;
}

static json_t *show_backends(struct tool_call *call)
{
	json_t *backends = failover_describe(sandbox_use_engine(&call->use));
	const struct box *box = call->use.view.box;
	const char *caveat = backend_caveat(box->backend);
	size_t index;
	json_t *backend;
	json_array_foreach(backends, index, backend) {
		const char *detail = json_string_value(json_object_get(backend, "detail"));
		bool is_ours = g_str_equal(field_text(backend, "name"), box_backend_name(box));
		if (json_array_size(backends) > 1 || caveat)
			answer_line(&call->answer, "Back end %s: %s, breaker %s%s%s%s. %s",
				    field_text(backend, "name"), field_text(backend, "state"),
				    field_text(backend, "breaker"), is_ours ? ", runs this sandbox" : "",
				    detail ? "; " : "", detail ?: "", is_ours && caveat ? caveat : "");
	}
	return backends;
}

/* Adds no text if there are no images, as on most hosts. */
static json_t *show_images(struct tool_call *call)
{
	json_t *names = json_array();
	g_autoptr(json_t) images = images_list(call->server->config->images_home, &(struct error){ 0 });
	for (size_t i = 0; i < json_array_size(images); i++)
		json_array_extend(names, json_object_get(json_array_get(images, i), "names"));
	if (json_array_size(names))
		answer_line(&call->answer, "Image: %s. The operator can choose among:",
			    call->use.view.spec->image ?: "the host's system");
	for (size_t i = 0; i < json_array_size(names); i++)
		g_string_append_printf(call->answer.text, " %s", json_string_value(json_array_get(names, i)));
	return names;
}

int tool_status(struct tool_call *call, struct error *error)
{
	(void)error;
	g_autoptr(json_t) facts = mcp_facts_of(call->server, call->use.view.spec);
	g_autoptr(json_t) services = services_list(&call->use);
	g_autoptr(json_t) text =
		mcp_expand_placeholders("Workspace: {workdir}"
					"\nLanguages: {languages}\nLimits: {limits}\n{network}\n{ports}",
					facts);
	answer_line(&call->answer, "Sandbox %s: %s\n%s", sandbox_id(call->use.sandbox),
		    json_array_size(services) ? "serving" : "ready", json_string_value(text));

	json_t *status = sandbox_to_json(call->use.sandbox);
	/* The operator's variables may be secrets, meant for the code and not for the conversation. */
	json_object_del(status, "env");
	json_object_set_new(status, "backend", json_string(box_backend_name(call->use.view.box)));
	json_object_set_new(status, "backends", show_backends(call));
	json_object_set_new(status, "images", show_images(call));
	json_object_set_new(status, "services", show_services(call));
	json_object_set_new(status, "jobs", show_jobs(call));
	call->answer.structured = status;
	return json_object_set_new(status, "contexts", show_contexts(call, error));
}

static int act_on_context(struct tool_call *call, const char *action, const struct language *language,
			  struct error *error)
{
	static const struct {
		const char *name;
		context_action *act;
		const char *done;
	} actions[] = {
		{ "interrupt", contexts_interrupt, "Interrupted" },
		{ "restart", contexts_restart, "Restarted" },
		{ "delete", contexts_delete, "Deleted" },
	};
	struct context_name name = { KIND_CONTEXT, call_string(call, "context") ?: DEFAULT_CONTEXT,
				     language };
	for (size_t i = 0; i < G_N_ELEMENTS(actions); i++) {
		if (g_ascii_strcasecmp(action, actions[i].name) != 0)
			continue;
		if (actions[i].act(&call->use, &name, error) < 0)
			return -1;
		answer_line(&call->answer, "%s context %s", actions[i].done, name.id);
		return 0;
	}
	return fail(error, ERROR_INVALID, "`action` must be list, create, interrupt, restart or delete");
}

int tool_contexts(struct tool_call *call, struct error *error)
{
	struct answer *answer = &call->answer;
	const char *action = call_string(call, "action") ?: "list";
	const struct language *language = NULL;
	if (call_string(call, "language") &&
	    !(language = language_named(call_string(call, "language"), error)))
		return -1;

	if (g_ascii_strcasecmp(action, "list") == 0) {
		answer->structured = json_pack("{so}", "contexts", show_contexts(call, error));
		if (!answer->structured)
			return -1;
		if (answer->text->len == 0)
			answer_line(answer, "No context is running; the default one starts when it is used.");
		return 0;
	}
	if (g_ascii_strcasecmp(action, "create") != 0)
		return act_on_context(call, action, language, error);
	answer->structured = contexts_create(&call->use, language, call_string(call, "cwd"), error);
	if (!answer->structured)
		return -1;
	answer_line(answer, "Context ID: %s", field_text(answer->structured, "id"));
	return 0;
}

int tool_reset(struct tool_call *call, struct error *error)
{
	struct sandbox *sandbox = call->use.sandbox;
	if (sandbox_stop(sandbox, error) < 0 || sandbox_start(sandbox, error) < 0 ||
	    call_renew_use(call, error) < 0)
		return -1;
	/* The caller asked for this loss of state, so the next call needs no notice of it. */
	sandbox_use_take_notice(&call->use);
	answer_line(
		&call->answer,
		"The sandbox was reset: processes, servers, jobs and variables are gone; files are kept.");
	return 0;
}
