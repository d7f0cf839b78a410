#include "engine/agent/prompt.h"

#include "engine/run/agent_fallback.h"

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
		" Every such block is run, as a step, and you are shown its output. Each step is a new process "
		"in %s: files stay, variables and `cd` do not. %s\n"
		"Once a step has exited with 0 and finished "
		"the task, write " COMPLETED_FORM " on a line of its own. If the task cannot be "
		"done, write " FAILED_FORM ". You have at most %u replies.",
		run->result->cwd, reach[run->view->spec->network], run_request_max_steps(run->request));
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

void prompt_add_step(GString *feedback, const struct reply *reply, unsigned index,
		     const struct run_result *result)
{
	if (reply->step_count > 1)
		g_string_append_printf(feedback, "Block %u of %u:\n", index + 1, reply->step_count);
	agent_describe_result(feedback, result);
}

static void add_what_did_not_run(GString *feedback, const struct reply *reply, unsigned steps_run)
{
	if (steps_run < reply->step_count)
		g_string_append_printf(feedback, "Block %u failed, so the blocks after it did not run. ",
				       steps_run);
	if (reply->flaw == FLAW_TRUNCATED)
		g_string_append(feedback, "The reply was cut off, so nothing ran. Write a shorter one. ");
	else if (reply->flaw == FLAW_TOO_MANY_STEPS)
		g_string_append_printf(feedback, "The reply had over %d code blocks, so nothing ran. ",
				       REPLY_MAX_STEPS);
	else if (reply->flaw == FLAW_UNRUNNABLE_BLOCK)
		g_string_append(
			feedback,
			"A block did not run, as it was not tagged python or bash, or its fences were not "
			"on lines of their own. A verdict does not count in a reply with such a block. ");
	else if (reply->step_count == 0)
		g_string_append(feedback, "The reply had no code block, so nothing ran. ");
}

void prompt_add_follow_up(GString *feedback, const struct reply *reply, unsigned steps_run,
			  enum follow_up follow_up)
{
	static const char *const follow_ups[] = {
		[FOLLOW_UP_MORE_WORK] = "The task is not complete. " HOW_TO_REPLY,
		[FOLLOW_UP_NEXT_STEP_OR_VERDICT] = "If the task is now done, write " COMPLETED_FORM
						   " and no code block. If not, give the next step.",
		[FOLLOW_UP_CONFIRMATION] =
			"You had not seen STDERR when you gave your verdict. If the task is "
			"done all the same, write " COMPLETED_FORM
			" and no code block. If not, give the next step.",
	};
	add_what_did_not_run(feedback, reply, steps_run);
	g_string_append(feedback, follow_ups[follow_up]);
}
