#include "engine/run/saved_script.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "backend/files.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "engine/run/script.h"
#include "util/text.h"

enum {
	MAX_NAMES_TRIED = 100,
	NAMED_IN_NOTICE = 5,
};

static bool refers_to_itself(GBytes *code, const struct language *language)
{
	static GRegex *patterns[LANGUAGE_MAX_COUNT];
	size_t size;
	const char *text = g_bytes_get_data(code, &size);
	return text_matches(text, size, language->self_reference, &patterns[language - languages]);
}

/* Tries NAME.EXT, then NAME_2.EXT and so on, which Python can still import. */
static int move_to_free_name(const struct box_view *view, const char *from, const char *folder,
			     const char *name, struct file_entry *moved)
{
	const char *extension = strrchr(name + 1, '.') ?: name + strlen(name);
	struct error error = { .kind = ERROR_CONFLICT };
	for (int number = 1; number <= MAX_NAMES_TRIED && error.kind == ERROR_CONFLICT; number++) {
		g_autofree char *numbered =
			g_strdup_printf("%.*s_%d%s", (int)(extension - name), name, number, extension);
		g_autofree char *path = g_build_filename(folder, number == 1 ? name : numbered, NULL);
		if (files_move(view, from, path, false, moved, &error) == 0)
			return 0;
	}
	return -1;
}

static int save_script(struct saved_script *saved, const char *folder, const char *name)
{
	/*
	 * An upload would make a missing folder, and replace an existing file. So check the folder, upload
	 * under a temporary name, and move without overwriting.
	 */
	struct error error;
	struct file_info info;
	g_autofree char *id = g_uuid_string_random();
	g_autofree char *temporary = g_strdup_printf("%s/.sandlot-%.8s", folder, id);
	if (box_stat(saved->view->box, folder, &info, &error) < 0 ||
	    files_write(saved->view, temporary, FILES_DEFAULT_MODE, saved->code, NULL, &error) < 0)
		return -1;
	if (move_to_free_name(saved->view, temporary, folder, name, &saved->file) == 0)
		return 0;
	files_remove(saved->view, temporary, false, &error);
	return -1;
}

void saved_script_place(struct saved_script *saved, const struct box_view *view, struct run_request *request,
			const char *cwd)
{
	/* Without its driver, an interpreter imports from the script's own folder. */
	const struct language *language = request->language ?: view->spec->language;
	if (!request->code || !(request->without_driver || refers_to_itself(request->code, language)))
		return;
	saved->view = view;
	saved->code = script_text(request->code, language);
	if (script_runs_in_place(request, language, saved->code))
		return;

	/*
	 * A user's file that cannot run as it is, because of its line ends or its name, gets a copy beside
	 * it.
	 */
	g_autofree char *folder =
		request->script_path ? g_path_get_dirname(request->script_path) : g_strdup(cwd);
	g_autofree char *name = script_name(request, language);
	if (save_script(saved, folder, name) < 0)
		return;
	saved->outputs_fd = box_open_outputs(view, &saved->workdir);
	request->code = saved->code;
	request->script_path = saved->file.path;
}

static bool is_as_saved(const struct saved_script *saved, uint64_t size, int64_t modified_ns)
{
	return size == saved->file.info.size && modified_ns == saved->file.info.modified_ns;
}

/*
 * Removes the file from the host's side, when the box has stopped. The sandbox controls every component of
 * the path, so no link is followed.
 */
static void remove_from_outside(const struct saved_script *saved)
{
	const char *path = saved->file.path;
	g_autofree char *workdir = g_build_filename(saved->workdir ?: SANDBOX_WORKSPACE, "/", NULL);
	bool in_outputs = g_str_has_prefix(path, workdir);
	const char *top = in_outputs ? workdir : SANDBOX_WORKSPACE "/";
	if (!g_str_has_prefix(path, top) || path_climbs(path))
		return;
	g_auto(GStrv) components = g_strsplit(path + strlen(top), "/", -1);
	cleanup_fd int folder_fd = in_outputs ? fcntl(saved->outputs_fd, F_DUPFD_CLOEXEC, 0)
					      : box_ops(saved->view->box)->open_workspace(saved->view->box);
	char **component = components;
	for (; component[1]; component++) {
		cleanup_fd int parent_fd = folder_fd;
		folder_fd = openat(parent_fd, **component ? *component : ".",
				   O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	}
	struct stat status;
	if (fstatat(folder_fd, *component, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    is_as_saved(saved, (uint64_t)status.st_size,
			(int64_t)((uint64_t)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec)))
		unlinkat(folder_fd, *component, 0);
}

static void remove_if_as_saved(const struct saved_script *saved)
{
	struct error error;
	struct file_info now;
	if (box_stat(saved->view->box, saved->file.path, &now, &error) == 0 &&
	    (!is_as_saved(saved, now.size, now.modified_ns) ||
	     files_remove(saved->view, saved->file.path, false, &error) == 0))
		return;
	if (error.kind != ERROR_NOT_FOUND && error.kind != ERROR_DENIED)
		remove_from_outside(saved);
}

void saved_script_clear(struct saved_script *saved)
{
	if (saved->file.path) {
		remove_if_as_saved(saved);
		close_fd(&saved->outputs_fd);
	}
	file_entry_clear(&saved->file);
	g_bytes_unref(saved->code);
}

static bool is_written_by_code(const char *name, const struct run *run)
{
	static const char *const driver_files[] = { SANDBOX_DRIVER_FILES, NULL };
	const struct run_request *request = run->request;
	g_autofree char *script =
		script_name(request, request->command ? &shell_text : request->language ?: run->view->spec->language);
	return !g_str_equal(name, script) && !g_strv_contains(driver_files, name);
}

void move_files_from_script_folder(const struct run *run, uint32_t tag)
{
	struct error error;
	g_autofree char *folder = g_strdup_printf(SANDBOX_CODE "/%u", tag);
	cleanup_file_listing struct file_listing listing = { 0 };
	bool moved_all =
		files_list(run->view, folder, &(struct file_query){ .depth = 1 }, &listing, &error) == 0;
	g_autoptr(GString) names = g_string_new(NULL);
	for (unsigned i = 0, count = 0; moved_all && i < listing.entries->len; i++) {
		const char *path = g_array_index(listing.entries, struct file_entry, i).path;
		g_autofree char *name = g_path_get_basename(path);
		cleanup_file_entry struct file_entry moved = { 0 };
		if (!is_written_by_code(name, run))
			continue;
		moved_all = move_to_free_name(run->view, path, run->result->cwd, name, &moved) == 0;
		if (moved_all && ++count <= NAMED_IN_NOTICE)
			g_string_append_printf(names, "%s%s", count > 1 ? ", " : "", moved.path);
		else if (moved_all && count == NAMED_IN_NOTICE + 1)
			g_string_append(names, " and more");
	}

	g_autofree char *text = g_utf8_make_valid(names->str, -1);
	g_autofree char *sentence = NULL;
	if (!moved_all || listing.truncated) {
		sentence = g_strdup_printf(
			"The code wrote files beside its own, in %s, and not all could be moved to the working directory. The rest go when the sandbox stops.",
			folder);
	} else {
		files_remove(run->view, folder, true, &error);
		if (*text)
			sentence = g_strdup_printf(
				"The code wrote beside its own file, in a temporary folder. What it wrote was moved to %s.",
				text);
	}
	notice_add(&run->result->notice, sentence);
}
