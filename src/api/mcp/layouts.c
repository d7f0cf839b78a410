#include "api/mcp/layouts.h"

#include <string.h>

#include "api/mcp/outputs.h"
#include "base/cleanup.h"
#include "engine/box/files/files.h"
#include "sandbox/files/spill.h"

#define ARTIFACT_MARK "ARTIFACT_PATH:"

enum {
	MAX_FILES_NAMED = 20,
	MAX_DISPLAY_BYTES = 2000,
	MAX_DISPLAYS = 5,
	PREVIEW_CHARACTERS = 200
};

static bool has_text(const json_t *result, const char *name)
{
	return json_string_length(json_object_get(result, name)) > 0;
}

/* Writes the value of one line of a run's summary, or leaves @text empty to omit the line. */
typedef void line_writer(GString *text, const json_t *result);

static void separate(GString *text, const char *separator)
{
	g_string_append(text, text->len ? separator : "");
}

static void write_verification(GString *text, const json_t *result)
{
	const char *outcome = field_text(result, "outcome");
	bool ok = g_str_equal(outcome, "ok");
	const json_t *failed = json_array_get(json_object_get(result, "failed_stages"), 0);
	g_string_append(text, ok && !failed ? "VERIFIED" : "UNVERIFIED");
	if (json_is_integer(json_object_get(result, "exit_code")))
		g_string_append_printf(text, " exit=%lld", field_number(result, "exit_code"));
	if (field_number(result, "signal"))
		g_string_append_printf(text, " signal=%lld", field_number(result, "signal"));
	if (!ok)
		g_string_append_printf(text, " (%s)", outcome);
	else if (failed)
		g_string_append_printf(text, " (stage %lld of the last pipeline exited with %lld)",
				       field_number(failed, "stage"), field_number(failed, "exit_code"));
	else if (field_number(result, "stderr_bytes") > 0)
		g_string_append(text, " (stderr is not empty, so read it)");
}

/* Returns @files with the likely outputs first. */
static json_t *outputs_first(const json_t *files)
{
	json_t *ordered = likely_outputs(files);
	g_autoptr(GHashTable) outputs = g_hash_table_new(NULL, NULL);
	for (size_t i = 0; i < json_array_size(ordered); i++)
		g_hash_table_add(outputs, json_array_get(ordered, i));
	for (size_t i = 0; i < json_array_size(files); i++)
		if (!g_hash_table_contains(outputs, json_array_get(files, i)))
			json_array_append(ordered, json_array_get(files, i));
	return ordered;
}

static void write_files(GString *text, const json_t *result)
{
	g_autoptr(json_t) files = outputs_first(json_object_get(result, "files"));
	for (size_t i = 0; i < MIN(json_array_size(files), MAX_FILES_NAMED); i++) {
		json_t *file = json_array_get(files, i);
		separate(text, ", ");
		g_string_append_printf(text, "%.300s (%s", field_text(file, "path"),
				       field_text(file, "change"));
		if (!g_str_equal(field_text(file, "change"), "removed") &&
		    !g_str_has_suffix(field_text(file, "path"), "/"))
			g_string_append_printf(text, ", %lld B", field_number(file, "size"));
		g_string_append_c(text, ')');
	}
	if (json_array_size(files) > MAX_FILES_NAMED)
		g_string_append(text, ", and more");
	else if (json_is_true(json_object_get(result, "files_truncated")))
		g_string_append(text, text->len ? ", and perhaps more" : "not known");
}

static void write_missing(GString *text, const json_t *result)
{
	json_t *missing = json_object_get(result, "missing");
	for (size_t i = 0; i < MIN(json_array_size(missing), MAX_FILES_NAMED); i++) {
		separate(text, ", ");
		g_string_append_printf(text, "%.300s", json_string_value(json_array_get(missing, i)));
	}
}

static void write_full_output(GString *text, const json_t *result)
{
	static const char *const keys[][2] = { { "stdout_file", "stdout_bytes" },
					       { "stderr_file", "stderr_bytes" } };
	for (size_t i = 0; i < LENGTH(keys); i++) {
		long long size = field_number(result, keys[i][1]);
		if (!has_text(result, keys[i][0]))
			continue;
		separate(text, ", ");
		g_string_append_printf(text, "%s (", field_text(result, keys[i][0]));
		if (size > SPILL_MAX_BYTES)
			g_string_append_printf(text, "the first %d MiB of ", SPILL_MAX_BYTES >> 20);
		g_string_append_printf(text, "%lld B)", size);
	}
}

static void write_displays(GString *text, const json_t *result)
{
	json_t *displays = json_object_get(result, "displays");
	for (size_t i = 0; i < MIN(json_array_size(displays), MAX_DISPLAYS); i++) {
		separate(text, "\n");
		const char *shown = field_text(json_array_get(displays, i), "text/plain");
		g_string_append_printf(text, "%.*s%s", MAX_DISPLAY_BYTES, shown,
				       strlen(shown) > MAX_DISPLAY_BYTES ? " [cut]" : "");
	}
	if (json_array_size(displays) > MAX_DISPLAYS)
		g_string_append_printf(text, "\n[and %zu more]", json_array_size(displays) - MAX_DISPLAYS);
}

/* A script prints its own traceback; a cell does not. */
static void write_exception(GString *text, const json_t *result)
{
	json_t *error = json_object_get(result, "error");
	if (!json_is_object(error) || !json_is_string(json_object_get(result, "state")))
		return;
	if (has_text(error, "traceback"))
		g_string_append(text, field_text(error, "traceback"));
	else
		g_string_append_printf(text, "%s: %s", field_text(error, "name"), field_text(error, "value"));
	if (strstr(field_text(result, "stderr"), text->str))
		g_string_truncate(text, 0);
}

static void write_state(GString *text, const json_t *result)
{
	if (!g_str_equal(field_text(result, "state"), "kept"))
		g_string_append(text, field_text(result, "state"));
}

static void write_attempts(GString *text, const json_t *result)
{
	json_t *attempts = json_object_get(result, "attempts");
	for (size_t i = 0; json_array_size(attempts) > 1 && i < json_array_size(attempts); i++) {
		json_t *attempt = json_array_get(attempts, i);
		separate(text, "; ");
		g_string_append_printf(text, "%s %s: %s", field_text(attempt, "backend"),
				       field_text(attempt, "method"), field_text(attempt, "outcome"));
		if (has_text(attempt, "detail"))
			g_string_append_printf(text, " (%.400s)", field_text(attempt, "detail"));
	}
}

static const struct summary_line {
	const char *label;
	const char *key; /* in the JSON layout; without @write, also the field of the result to show */
	line_writer *write;
} summary_lines[] = {
	{ "Displayed", "displayed", write_displays },
	{ "Value", "value" },
	{ "Exception", "exception", write_exception },
	{ "Outcome", "outcome" },
	{ "Cause", "cause" },
	{ "Attempts", "attempts", write_attempts },
	{ "Cwd", "cwd" },
	{ "Files", "files", write_files },
	{ "Missing", "missing", write_missing },
	{ "Full output", "full_output", write_full_output },
	{ "State", "state", write_state },
	{ "Notice", "notice" },
	{ "Hint", "hint" },
	{ "Verification", "verification", write_verification },
};

static GString *render_line(const struct summary_line *line, const json_t *result)
{
	GString *text = g_string_new(line->write ? "" : field_text(result, line->key));
	if (line->write)
		line->write(text, result);
	return text;
}

void layout_summary(struct tool_call *call)
{
	const json_t *result = call->answer.structured;
	if (field_number(result, "exit_code"))
		answer_line(&call->answer, "Exit code: %lld", field_number(result, "exit_code"));
	for (const struct summary_line *line = summary_lines; line < summary_lines + LENGTH(summary_lines);
	     line++) {
		g_autoptr(GString) text = render_line(line, result);
		if (text->len > 0)
			answer_line(&call->answer, "%s: %s", line->label, text->str);
	}
}

static void add_block(struct answer *answer, const char *heading, const char *stream)
{
	json_t *text = json_object_get(answer->structured, stream);
	if (json_string_length(text) == 0)
		return;
	answer_line(answer, "%s", heading);
	g_string_append_len(answer->text, json_string_value(text), (gssize)json_string_length(text));
}

void layout_blocks(struct tool_call *call)
{
	add_block(&call->answer, "STDERR:\n", "stderr");
	add_block(&call->answer, "STDOUT:\n", "stdout");
	layout_summary(call);
}

void layout_transcript(struct tool_call *call)
{
	add_block(&call->answer, "", "stdout");
	add_block(&call->answer, "[STDERR]\n", "stderr");
	if (call->answer.text->len == 0)
		answer_line(&call->answer, "(no output)");
	layout_summary(call);
}

/* Attaches each file that the code named by printing ARTIFACT_MARK, and lists it in @object. */
static void export_artifacts(struct tool_call *call, json_t *object)
{
	g_auto(GStrv) pieces = g_strsplit(call->full_stdout, ARTIFACT_MARK, ANSWER_MAX_LINKS + 1);
	for (size_t i = 1; i < g_strv_length(pieces); i++) {
		pieces[i][strcspn(pieces[i], "\n")] = '\0';
		struct error error;
		struct file_info info;
		g_autofree char *path = box_resolve_path(&call->use.view, g_strstrip(pieces[i]));
		g_autoptr(GBytes) readable = files_read(&call->use.view, path, 0, 1, &info, &error);
		const char *key = readable ? "downloaded_artifacts" : "missing_artifacts";
		if (!json_object_get(object, key))
			json_object_set_new(object, key, json_array());
		json_array_append_new(json_object_get(object, key), text_or_null(path));
		if (readable)
			answer_file(&call->answer, &call->use, path, info.size);
	}
}

void layout_json(struct tool_call *call)
{
	const json_t *result = call->answer.structured;
	json_t *exit_code = json_object_get(result, "exit_code");
	/* clang-format off */
	g_autoptr(json_t) object = json_pack("{sb so sO sO ss}",
		"success", !call->answer.failed,
		"exit_code", json_is_integer(exit_code) ? json_incref(exit_code) : json_integer(call->answer.failed),
		"stdout", json_object_get(result, "stdout"),
		"stderr", json_object_get(result, "stderr"),
		"sandbox_id", sandbox_id(call->use.sandbox));
	/* clang-format on */
	for (const struct summary_line *line = summary_lines; line < summary_lines + LENGTH(summary_lines);
	     line++) {
		g_autoptr(GString) text = render_line(line, result);
		/*
		 * Existing prompts look for the traceback in `stderr`, and for the verification in `message`.
		 */
		const char *key = line->key;
		if (line->write == write_exception && text->len > 0) {
			g_string_prepend(text, field_text(result, key = "stderr"));
		} else if (line->write == write_verification) {
			g_string_prepend(text, "Verification: ");
			key = "message";
		}
		if (text->len > 0)
			json_object_set_new(object, key, text_to_json(text->str, text->len));
	}
	export_artifacts(call, object);
	cleanup_free char *text = json_dumps(object, 0);
	g_string_append(call->answer.text, text);
}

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

void layout_steps(struct tool_call *call)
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
	layout_blocks(call);
}
