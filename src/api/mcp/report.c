#include "api/mcp/report.h"

#include <string.h>
#include <sys/stat.h>

#include "api/mcp/outputs.h"
#include "base/layout.h"
#include "engine/box/files/files.h"

enum {
	MAX_FILES_ATTACHED = 40,
	MESSAGE_BYTES = 2000
};

static const char *const stream_names[] = { "stdout", "stderr" };

static void shorten_stream(json_t *object, const struct run_result *result, enum stream stream,
			   const struct spill *spill)
{
	const struct capture *capture = &result->output[stream];
	if (capture->total_bytes <= TOOL_OUTPUT_BYTES)
		return;
	g_autoptr(GString) kept = capture_render(capture, TOOL_OUTPUT_BYTES);
	g_autofree char *base64_key = g_strconcat(stream_names[stream], "_base64", NULL);
	g_autofree char *file_key = g_strconcat(stream_names[stream], "_file", NULL);
	json_object_set_new(object, stream_names[stream], text_to_json(kept->str, kept->len));
	json_object_set_new(object, "truncated", json_true());
	json_object_del(object, base64_key);
	if (spill && spill->streams[stream].path)
		json_object_set_new(object, file_key, json_string(spill->streams[stream].path));
}

static void shorten_field(json_t *object, const char *name, size_t cap_bytes)
{
	json_t *value = json_object_get(object, name);
	if (json_string_length(value) <= cap_bytes)
		return;
	struct capture capture = { 0 };
	capture_add(&capture, json_string_value(value), json_string_length(value));
	g_autoptr(GString) kept = capture_render(&capture, cap_bytes);
	capture_clear(&capture);
	json_object_set_new(object, name, text_to_json(kept->str, kept->len));
}

/* Returns false if there is an image, and room neither for it nor for a resource link to it. */
static bool attach_image(struct tool_call *call, const char *mime_type, const json_t *base64)
{
	if (!json_is_string(base64) || answer_image(&call->answer, mime_type, json_string_value(base64)))
		return true;
	if (!call->accepts_links || json_array_size(call->answer.links) == ANSWER_MAX_LINKS)
		return false;
	size_t size = 0;
	guchar *bytes = g_base64_decode(json_string_value(base64), &size);
	g_autoptr(GBytes) content = g_bytes_new_take(bytes, size);
	g_autofree char *path = spill_save(&call->use, strchr(mime_type, '/') + 1, content);
	if (path)
		answer_file(&call->answer, &call->use, path, size);
	return path != NULL;
}

/* Returns how many of the bundle's images were left out. */
static unsigned attach_mime_bundle(struct tool_call *call, const json_t *bundle)
{
	unsigned left_out = !attach_image(call, "image/png", json_object_get(bundle, "image/png"));
	return left_out + !attach_image(call, "image/jpeg", json_object_get(bundle, "image/jpeg"));
}

/* What the caller named in `expect` is an output wherever it lies. */
static void attach_expected(struct tool_call *call)
{
	const json_t *expected = json_object_get(call->arguments, "expect");
	for (size_t i = 0; i < MIN(json_array_size(expected), MAX_FILES_ATTACHED); i++) {
		g_autofree char *path =
			box_resolve_path(&call->use.view, json_string_value(json_array_get(expected, i)));
		cleanup_file_entry struct file_entry entry = { 0 };
		if (files_stat(&call->use.view, path, &entry, &(struct error){ 0 }) == 0 &&
		    S_ISREG(entry.info.mode) && entry.info.size > 0)
			answer_file(&call->answer, &call->use, entry.path, entry.info.size);
	}
}

static void attach_all(struct tool_call *call, const struct run_result *result, char **notice)
{
	unsigned left_out = 0;
	size_t index;
	json_t *item;
	json_array_foreach(result->charts, index, item)
		left_out += !attach_image(call, "image/png", json_object_get(item, "png"));
	json_array_foreach(result->displays, index, item)
		left_out += attach_mime_bundle(call, item);
	left_out += attach_mime_bundle(call, result->value_data);
	g_autofree char *sentence =
		left_out
			? g_strdup_printf(
				  "There was no room for %u of the pictures; make fewer in one call, or save them as files.",
				  left_out)
			: NULL;
	notice_add(notice, sentence);

	attach_expected(call);
	g_autoptr(json_t) outputs = likely_outputs(result->files);
	for (size_t i = 0; i < MIN(json_array_size(outputs), MAX_FILES_ATTACHED); i++) {
		json_t *file = json_array_get(outputs, i);
		g_autofree char *path = g_strconcat(result->files_dir ?: SANDBOX_WORKSPACE, "/",
						    field_text(file, "path"), NULL);
		answer_file(&call->answer, &call->use, path, (uint64_t)field_number(file, "size"));
	}
}

void report_collect(struct tool_call *call, const struct run_result *result, const struct spill *spill)
{
	/* A copy, since a job's result is shared with other readers. */
	g_autoptr(json_t) whole = run_result_to_json(result);
	json_t *object = json_deep_copy(whole);
	shorten_stream(object, result, STREAM_STDOUT, spill);
	shorten_stream(object, result, STREAM_STDERR, spill);
	shorten_field(object, "value", TOOL_OUTPUT_BYTES);
	json_t *error = json_object_get(object, "error");
	shorten_field(error, "name", MESSAGE_BYTES);
	shorten_field(error, "value", MESSAGE_BYTES);
	shorten_field(error, "traceback", TOOL_OUTPUT_BYTES);
	size_t index;
	json_t *step;
	json_array_foreach(json_object_get(json_object_get(object, "agent"), "steps"), index, step) {
		shorten_field(step, "reply", MESSAGE_BYTES);
		shorten_field(step, "code", MESSAGE_BYTES);
	}
	g_autofree char *notice = g_strdup(g_steal_pointer(&call->notice));
	notice_add(&notice, result->notice);
	attach_all(call, result, &notice);
	json_object_set_new(object, "notice", text_or_null(notice));

	call->answer.structured = object;
	call->answer.failed = result->outcome != OUTCOME_OK;
}
