#include "engine/run/expect.h"

#include <string.h>
#include <sys/stat.h>

#include "backend/files.h"
#include "base/layout.h"
#include "engine/box/files/files.h"

enum {
	MAX_SEARCHED_FILES = 3,
	SEARCH_DEPTH = 8
};

static bool is_nonempty(const struct box_view *view, const char *path)
{
	struct error error;
	struct file_info info;
	if (box_stat(view->box, path, &info, &error) < 0)
		return false;
	if (!S_ISDIR(info.mode))
		return info.size > 0;

	cleanup_file_listing struct file_listing listing = { 0 };
	return files_list(view, path, &(struct file_query){ .depth = 1, .limit = 1 }, &listing, &error) ==
		       0 &&
	       listing.entries->len > 0;
}

void expect_check(const struct run *run)
{
	struct run_result *result = run->result;
	for (char **expected = run->request->expect; expected && *expected; expected++) {
		g_autofree char *path = box_resolve_path(run->view, *expected);
		if (is_nonempty(run->view, path))
			continue;
		if (!result->missing)
			result->missing = json_array();
		json_array_append_new(result->missing, text_or_null(*expected));
	}
	if (result->missing && result->outcome == OUTCOME_OK)
		result->outcome = OUTCOME_MISSING_OUTPUT;
}

static char *glob_of_name(const char *path)
{
	g_autofree char *name = g_path_get_basename(path);
	GString *glob = g_string_new(NULL);
	for (const char *byte = name; *byte; byte++) {
		if (strchr("*?[\\", *byte))
			g_string_append_c(glob, '\\');
		g_string_append_c(glob, *byte);
	}
	return g_string_free(glob, FALSE);
}

/* Installed packages have files of every common name. */
static bool is_in_package(const char *path)
{
	return strstr(path, "/site-packages/") || strstr(path, "/node_modules/") || strstr(path, "/.git/");
}

/* Returns the path of the newest file or folder of the same name that is not empty, or NULL. */
static char *find_elsewhere(const struct box_view *view, const char *expected)
{
	const char *workdir = sandbox_spec_workdir(view->spec);
	const char *const writable[] = { workdir, SANDBOX_WORKSPACE, "/tmp", SANDBOX_HOME, "/dev/shm" };
	g_autofree char *glob = glob_of_name(expected);
	struct file_query query = { .depth = SEARCH_DEPTH, .glob = glob, .ignore_case = true };
	char *found = NULL;
	int64_t found_ns = INT64_MIN;
	for (size_t i = 0; i < G_N_ELEMENTS(writable); i++) {
		cleanup_file_listing struct file_listing listing = { 0 };
		if ((i > 0 && g_str_equal(writable[i], workdir)) ||
		    files_list(view, writable[i], &query, &listing, &(struct error){ 0 }) < 0)
			continue;
		for (unsigned j = 0; j < listing.entries->len; j++) {
			const struct file_entry *entry =
				&g_array_index(listing.entries, struct file_entry, j);
			if (entry->info.modified_ns <= found_ns || is_in_package(entry->path) ||
			    !is_nonempty(view, entry->path))
				continue;
			g_free(found);
			found = g_strdup(entry->path);
			found_ns = entry->info.modified_ns;
		}
	}
	return found;
}

char *expect_hint(const struct run *run)
{
	const json_t *missing = run->result->missing;
	for (size_t i = 0; i < MIN(json_array_size(missing), MAX_SEARCHED_FILES); i++) {
		const char *expected = json_string_value(json_array_get(missing, i));
		g_autofree char *found = find_elsewhere(run->view, expected);
		if (found)
			return g_strdup_printf("The expected file `%s` is missing, but there is one at `%s`.",
					       expected, found);
	}
	return g_strdup_printf("The expected file `%s` is missing or empty; relative paths start at %s.",
			       json_string_value(json_array_get(missing, 0)),
			       sandbox_spec_workdir(run->view->spec));
}
