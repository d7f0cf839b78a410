#include "api/mcp/report.h"

enum {
	PREVIEW_CHARACTERS = 200
};

static void add_preview(struct answer *answer, size_t number, const json_t *step)
{
	if (!json_is_string(json_object_get(step, "code"))) {
		answer_line(answer, "Step %zu: no code", number);
		return;
	}
	g_autofree char *output = g_strconcat(field_text(step, "stdout"), field_text(step, "stderr"), NULL);
	g_strstrip(g_strdelimit(output, "\r\n", ' '));
	g_autofree char *preview =
		g_utf8_substring(output, 0, MIN(g_utf8_strlen(output, -1), PREVIEW_CHARACTERS));
	answer_line(answer, "Step %zu (%s, %s): %s", number, field_text(step, "language"),
		    field_text(step, "outcome"), preview[0] ? preview : "(no output)");
}

void report_as_steps(struct tool_call *call)
{
	struct answer *answer = &call->answer;
	const json_t *agent = json_object_get(answer->structured, "agent");
	const json_t *steps = json_object_get(agent, "steps");
	size_t count = json_array_size(steps);
	answer_line(answer, "Task %s after %zu step%s.", answer->failed ? "failed" : "completed", count,
		    count == 1 ? "" : "s");
	if (field_text(agent, "summary")[0])
		answer_line(answer, "Summary: %s", field_text(agent, "summary"));
	for (size_t i = 0; i < count; i++)
		add_preview(answer, i + 1, json_array_get(steps, i));
	report_as_blocks(call);
}
