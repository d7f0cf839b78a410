/*
 * runtime/remote/near_files.py records the packages in a file. Code can write that file too, so nothing is
 * done with it that code could not do itself.
 */
#include "engine/supply/restore_packages.h"

#include "engine/box/files/files.h"
#include "engine/run/subtask.h"
#include "util/json_text.h"

#define RECORD SANDBOX_HOME "/.sandlot-remote"

enum {
	RECORD_MAX_BYTES = 1 << 20,
	INSTALL_TIMEOUT_MS = 300 * 1000,
	NAMED_IN_NOTICE = 5,
};

static char **strings_of(const json_t *array)
{
	g_autoptr(GStrvBuilder) strings = g_strv_builder_new();
	for (size_t i = 0; i < json_array_size(array); i++)
		if (json_is_string(json_array_get(array, i)))
			g_strv_builder_add(strings, json_string_value(json_array_get(array, i)));
	return g_strv_builder_end(strings);
}

static void add_list_notice(struct attempt_log *attempts, const char *heading, char **names)
{
	unsigned count = g_strv_length(names);
	g_autoptr(GString) list = g_string_new(NULL);
	for (unsigned i = 0; i < MIN(count, NAMED_IN_NOTICE); i++)
		g_string_append_printf(list, "%s%.200s", i ? ", " : "", names[i]);
	if (count)
		attempt_log_add_notice(attempts, "%s: %s%s.", heading, list->str,
				       count > NAMED_IN_NOTICE ? " and more" : "");
}

static enum outcome reinstall(const struct box_view *view, const struct run_io *io, char **packages,
			      struct attempt_log *attempts)
{
	g_autoptr(GStrvBuilder) line = g_strv_builder_new();
	g_strv_builder_add_many(line, view->run_settings->python ?: "python3",
				SANDBOX_RUNTIME "/remote/installs.py", NULL);
	g_strv_builder_addv(line, (const char **)packages);
	cleanup_request struct run_request request = { .program = true,
						       .argv = g_strv_builder_end(line),
						       .timeout_ms = INSTALL_TIMEOUT_MS };
	cleanup_result struct run_result result = RUN_RESULT_INIT;
	bool completed =
		subtask_perform(view, &request, io, SUBTASK_SILENT, &result, &(struct error){ 0 }) == 0 &&
		result.outcome == OUTCOME_OK;

	g_autofree char *printed = capture_tail(&result.output[STREAM_STDOUT]);
	g_auto(GStrv) failed = g_strsplit(g_strchomp(printed), "\n", -1);
	g_autofree char *all = g_strjoinv(", ", packages);
	attempt_log_add(attempts, box_backend_name(view->box), "reinstall",
			completed && failed[0] ? OUTCOME_ERROR : result.outcome, all);
	if (completed && !failed[0])
		add_list_notice(attempts, "Installed again", packages);
	else
		add_list_notice(attempts, "Could not be installed again", completed ? failed : packages);
	return result.outcome;
}

bool restore_packages(const struct box_view *view, const struct run_io *io, struct attempt_log *attempts)
{
	struct error ignored;
	g_autoptr(GBytes) text = files_read(view, RECORD, 0, RECORD_MAX_BYTES, NULL, &ignored);
	g_autoptr(json_t) record = text ? json_text_load(g_bytes_get_data(text, NULL), g_bytes_get_size(text),
							 0, JSON_TEXT_MAX_VALUES, &(struct error){ 0 })
					: NULL;
	if (!record)
		return true;
	const struct backend_ops *ops = box_ops(view->box);
	attempt_log_add_notice(attempts,
			       "It is now on %s. Its workspace is as the last finished call left it; "
			       "files elsewhere did not follow.",
			       ops->name);
	g_auto(GStrv) left_out = strings_of(json_object_get(record, "left_out"));
	add_list_notice(attempts, "These were too large or unreadable, and did not follow", left_out);
	g_auto(GStrv) packages = strings_of(json_object_get(record, "packages"));
	if (packages[0] && reinstall(view, io, packages, attempts) == OUTCOME_CANCELLED)
		return false;
	if (!ops->is_remote)
		files_remove(view, RECORD, false, &ignored);
	return true;
}
