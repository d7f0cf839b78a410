#include "api/mcp/tools.h"

#include "api/mcp/describe.h"
#include "api/mcp/session.h"
#include "sandbox/runs/runs.h"
#include "server/flush.h"

enum {
	LONG_TEXT_CHARACTERS = 140000 /* more than any tool gives */
};

static const struct {
	const char *name;
	unsigned excluded;
} families[] = {
	{ "all", 0 },
	{ "sandbox", SHELL_FAMILY_ONLY },
	{ "shell", SANDBOX_FAMILY_ONLY },
};

static uint32_t tools_selected_by(const char *name)
{
	uint32_t tools = 0;
	for (unsigned i = 0; i < catalogue_size; i++) {
		bool selected = g_ascii_strcasecmp(name, catalogue[i].name) == 0;
		for (size_t family = 0; family < G_N_ELEMENTS(families); family++)
			selected |= g_ascii_strcasecmp(name, families[family].name) == 0 &&
				    !(catalogue[i].traits & families[family].excluded);
		tools |= (uint32_t)selected << i;
	}
	return tools;
}

int mcp_choose_tools(const char *names, uint32_t *tools, struct error *error)
{
	g_auto(GStrv) words = g_strsplit(names && names[0] ? names : "all", ",", 0);
	*tools = 0;
	for (char **word = words; *word; word++) {
		uint32_t selected = tools_selected_by(g_strstrip(*word));
		if (!selected)
			return fail(error, ERROR_INVALID,
				    "\"%.64s\" is not all, sandbox, shell or a tool's name", *word);
		*tools |= selected;
	}
	return 0;
}

const struct tool *tool_named(const struct mcp_server *server, const char *name)
{
	for (unsigned i = 0; i < catalogue_size; i++)
		if (server->tools & 1U << i && g_str_equal(name, catalogue[i].name))
			return &catalogue[i];
	return NULL;
}

static json_t *describe_tool(const struct mcp_server *server, const struct tool *tool, json_t *facts)
{
	json_t *schema = arguments_schema(tool->arguments, server->sessions);
	if (!server->config->model.url)
		json_object_del(json_object_get(schema, "properties"), "agent_fallback");
	/* By default, Claude Code shows only the first 2 KB of a text of over 50,000 characters. */
	json_t *meta = tool->traits & GIVES_LONG_TEXT
			       ? json_pack("{si}", "anthropic/maxResultSizeChars", LONG_TEXT_CHARACTERS)
			       : NULL;
	/* clang-format off */
	return json_pack("{ss so so s{sb sb} so*}",
		"name", tool->name,
		"description", mcp_expand_placeholders(tool->description, facts),
		"inputSchema", schema,
		"annotations", "readOnlyHint", tool->traits & READS_ONLY, "openWorldHint", tool->traits & USES_NETWORK,
		"_meta", meta);
	/* clang-format on */
}

json_t *tools_list(const struct mcp_server *server, uint64_t tenant)
{
	g_autoptr(json_t) facts = mcp_facts(server, tenant);
	json_t *list = json_array();
	for (const struct tool *tool = catalogue; tool < catalogue + catalogue_size; tool++)
		if (tool_named(server, tool->name) &&
		    (server->config->model.url || !(tool->traits & NEEDS_MODEL)))
			json_array_append_new(list, describe_tool(server, tool, facts));
	return list;
}

/* Records the call in its session, so that another client's rollback does not undo it. */
static int handle_as_work(struct tool_call *call, struct error *error)
{
	g_autofree char *id = g_strdup(sandbox_id(call->use.sandbox));
	mcp_session_begin_work(call->session, id);
	int status = call->tool->handle(call, error);
	mcp_session_end_work(call->session, id);
	return status;
}

static int handle_call(struct tool_call *call, struct error *error)
{
	g_autoptr(json_t) arguments = arguments_check(call->tool->arguments, call->arguments, error);
	call->arguments = arguments;
	if (!arguments ||
	    mcp_use_sandbox(call->server, call->tenant, call_string(call, "sandbox"), &call->use, error) < 0)
		return -1;
	if (mcp_is_cancelled(call->cancel_fd))
		return fail(error, ERROR_CANCELLED, "the call was cancelled");
	call->notice = sandbox_use_take_notice(&call->use);
	const struct engine *engine = sandbox_use_engine(&call->use);
	bool is_work = !(call->tool->traits & (READS_ONLY | IS_CHECKPOINT_TOOL));
	if ((is_work ? handle_as_work : call->tool->handle)(call, error) < 0)
		return -1;
	return call->tool->traits & IS_FLUSHED ? flush_to_disk(engine, error) : 0;
}

json_t *tool_execute(struct tool_call *call)
{
	struct error error;
	struct answer *answer = &call->answer;
	*answer = answer_new();
	if (handle_call(call, &error) < 0) {
		answer->failed = true;
		answer_line(answer, "Error: %s", error.message);
	}
	sandbox_use_end(&call->use);
	if (call->notice) {
		g_autofree char *line = g_strdup_printf("Notice: %s\n", call->notice);
		g_string_prepend(answer->text, line);
		json_object_set_new(answer->structured, "notice", json_string(call->notice));
	}
	json_t *result = answer_to_json(answer, call->accepts_links, call->server->sends_structured_content);
	answer_clear(answer);
	return result;
}
