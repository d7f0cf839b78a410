#include "engine/agent/prompt.h"

#include "engine/agent/reply.h"
#include "engine/mend/handoff.h"

#define HOW_TO_REPLY "Reply with one fenced code block tagged python or bash."

json_t *prompt_rules(const struct run *run)
{
	static const char *const reach[NETWORK_MODE_COUNT] = {
		[NETWORK_NONE] = "Nothing can be downloaded or installed.",
		[NETWORK_PACKAGES] = "`pip install` and `npm install` work, but there is no other internet.",
		[NETWORK_ALLOW] =
			"`pip install` and `npm install` work, and a few chosen hosts can be reached.",
		[NETWORK_OPEN] = "The internet can be reached, and `pip install` and `npm install` work.",
	};
	g_autofree char *rules = g_strdup_printf(
		"You carry out a task on a Linux machine, without root, one step at a time. " HOW_TO_REPLY
		" It is run, and you are shown its output. Each step is a new process in %s: files stay, "
		"variables do not. %s\n"
		"A step is clean if it exits with 0 and writes nothing to stderr. Once a clean step has finished "
		"the task, write " COMPLETED_FORM " outside any code block. If the task cannot be "
		"done, write " FAILED_FORM ". You have at most %u replies.",
		run->result->cwd, reach[run->site->spec->network], run_request_max_steps(run->request));
	return text_or_null(rules);
}

json_t *prompt_task(const struct run *run)
{
	size_t size;
	const char *task = g_bytes_get_data(run->request->task, &size);
	g_autoptr(GString) text = g_string_new_len(task, (gssize)size);
	for (char **path = run->request->expect; path && *path; path++)
		g_string_append_printf(text, "%s\n- %s",
				       path == run->request->expect
					       ? "\n\nThese files must then exist and not be empty:"
					       : "",
				       *path);
	return text_to_json(text->str, text->len);
}

json_t *prompt_no_step(void)
{
	return json_string(
		"The reply had no whole code block, so nothing ran, and the task is not complete. " HOW_TO_REPLY);
}

json_t *prompt_outcome(const struct run_result *step, bool is_clean)
{
	g_autoptr(GString) text =
		g_string_new(is_clean ? "The step was clean.\n" : "The step was not clean.\n");
	handoff_describe(text, step);
	g_string_append(text, is_clean && !step->missing ? "If the task is now done, write " COMPLETED_FORM
							   ". If not, "
							   "give the next step."
							 : "The task is not complete. " HOW_TO_REPLY);
	return text_to_json(text->str, text->len);
}
