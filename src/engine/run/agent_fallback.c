#include "engine/run/agent_fallback.h"

#include "engine/run/subtask.h"

enum {
	SHOWN_CODE_BYTES = 32 << 10,
	SHOWN_STREAM_BYTES = 4000
};

int agent_run_task(struct run *run, void *user, struct error *error)
{
	const struct model *model = &run->view->run_settings->model;
	run->method = "agent";
	if (!model->url)
		return fail(
			error, ERROR_INVALID,
			"no model is configured. Start Sandlot with SANDLOT_MODEL_URL set to an "
			"OpenAI-compatible endpoint, such as http://127.0.0.1:8080/v1, and with SANDLOT_MODEL "
			"and SANDLOT_MODEL_KEY if that needs a model's name and a key");
	return model->execute_task(run, user, error);
}

static void append_section(GString *text, const char *heading, const struct capture *capture,
			   size_t cap_bytes)
{
	g_autoptr(GString) shown = capture_render(capture, cap_bytes);
	if (shown->len == 0)
		return;
	g_string_append_printf(text, "%s:\n", heading);
	g_string_append_len(text, shown->str, (gssize)shown->len);
	g_string_append(text, shown->str[shown->len - 1] == '\n' ? "" : "\n");
}

void agent_describe_result(GString *text, const struct run_result *result)
{
	g_string_append_printf(text, "Outcome: %s\n", outcome_names[result->outcome]);
	if (result->exit_code >= 0)
		g_string_append_printf(text, "Exit code: %d\n", result->exit_code);
	append_section(text, "STDOUT", &result->output[STREAM_STDOUT], SHOWN_STREAM_BYTES);
	append_section(text, "STDERR", &result->output[STREAM_STDERR], SHOWN_STREAM_BYTES);
	/* A script prints its own traceback; a cell does not. */
	const char *traceback = json_string_value(json_object_get(result->error, "traceback"));
	if (traceback && result->state)
		g_string_append_printf(text, "Exception:\n%.*s\n", SHOWN_STREAM_BYTES, traceback);
	if (result->hint)
		g_string_append_printf(text, "Hint: %s\n", result->hint);
}

static GBytes *task_of_failure(const struct run *run)
{
	const struct run_request *request = run->request;
	GString *task = g_string_new(
		"The program below failed. Achieve what it was meant to. It may have done a part of its work, "
		"so repeat nothing that is already done.\n\n");
	GBytes *source = request->code ?: request->command;
	if (source) {
		struct capture code = { 0 };
		capture_add(&code, g_bytes_get_data(source, NULL) ?: "", g_bytes_get_size(source));
		append_section(task, "Program", &code, SHOWN_CODE_BYTES);
		capture_clear(&code);
	}
	if (request->argv && request->argv[0]) {
		g_autofree char *arguments = g_strjoinv(" ", request->argv);
		g_string_append_printf(task, "Arguments: %.*s\n", SHOWN_STREAM_BYTES, arguments);
	}
	agent_describe_result(g_string_append_c(task, '\n'), run->result);
	return g_string_free_to_bytes(task);
}

void agent_fall_back(struct run *run)
{
	struct run_result *result = run->result;
	if (result->outcome == OUTCOME_OK || result->outcome == OUTCOME_CANCELLED ||
	    result->outcome == OUTCOME_UNAVAILABLE)
		return;
	if (run->method)
		result_add_attempt(result, run->method, result->outcome, NULL);
	run->method = NULL;

	g_autoptr(GBytes) task = task_of_failure(run);
	struct run_request request = { .task = task,
				       .env = run->request->env,
				       .door = run->request->door,
				       .cwd = result->cwd,
				       .expect = run->request->expect,
				       .timeout_ms = TIMEOUT_DEFAULT,
				       .max_steps = run->request->max_steps,
				       .install_missing = run->request->install_missing };
	cleanup_result struct run_result agent_result = RUN_RESULT_INIT;
	struct error error;
	if (subtask_perform(run->view, &request, run->io, SUBTASK_STREAMED, &agent_result, &error) < 0)
		result_set_unavailable(&agent_result, &error);

	result_add_attempt(result, "agent", agent_result.outcome, agent_result.hint);
	agent_result.duration_us = result->duration_us += agent_result.duration_us;
	if (agent_result.outcome == OUTCOME_OK) {
		result_adopt(result, &agent_result);
		run_add_hint(run,
			     "The run failed, and the agent did its work instead; `agent` has the steps.");
		return;
	}
	result->agent = g_steal_pointer(&agent_result.agent);
	if (agent_result.outcome == OUTCOME_CANCELLED)
		result->outcome = OUTCOME_CANCELLED;
}
