#include "engine/supply/python_mount.h"

#include <glob.h>
#include <string.h>

#include "backend/backend.h"
#include "base/cleanup.h"

enum {
	MAX_LINKS = 16
};

/*
 * Only a folder that is plainly a Python's own is mounted. A home directory, say, may merely have a link to
 * Python in its bin.
 */
static bool is_python_prefix(const char *folder)
{
	g_autofree char *marker = g_build_filename(folder, "pyvenv.cfg", NULL);
	g_autofree char *library = g_build_filename(folder, "lib/python3*/os.py", NULL);
	glob_t matches = { 0 };
	bool found = access(marker, F_OK) == 0 || glob(library, GLOB_NOSORT, NULL, &matches) == 0;
	globfree(&matches);
	return found;
}

static bool is_in_host_root(const char *path)
{
	return g_str_has_prefix(path, "/usr/") || g_str_has_prefix(path, "/bin/");
}

/* Returns whether the sandbox will see @program. */
static bool mount_prefix_of(const char *program, GArray *mounts, GStringChunk *strings)
{
	if (is_in_host_root(program))
		return true;
	g_autofree char *prefix = g_canonicalize_filename("../..", program);
	cleanup_free char *source = realpath(prefix, NULL);
	if (!source || !is_python_prefix(source))
		return false;
	for (unsigned i = 0; i < mounts->len; i++)
		if (g_str_equal(g_array_index(mounts, struct host_mount, i).target, prefix))
			return true;
	struct host_mount mount = { .source = g_string_chunk_insert(strings, source),
				    .target = g_string_chunk_insert(strings, prefix),
				    .in_host_root = true };
	g_array_append_val(mounts, mount);
	return true;
}

/* A virtual environment made with --copies has no link to its base Python, only a line in pyvenv.cfg. */
static void mount_base(const char *program, GArray *mounts, GStringChunk *strings)
{
	g_autofree char *path = g_canonicalize_filename("../../pyvenv.cfg", program);
	g_autofree char *settings = NULL;
	g_autoptr(GRegex) pattern =
		g_regex_new("^home *= *(/.*?)\\s*$", G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	if (!g_file_get_contents(path, &settings, NULL, NULL) || !g_regex_match(pattern, settings, 0, &match))
		return;
	g_autofree char *home = g_match_info_fetch(match, 1);
	g_autofree char *base = g_build_filename(home, "python3", NULL);
	mount_prefix_of(base, mounts, strings);
}

const char *python_mount(const char *given, GArray *mounts, GStringChunk *strings, struct error *error)
{
	bool is_folder = g_file_test(given, G_FILE_TEST_IS_DIR);
	g_autofree char *named = is_folder ? g_build_filename(given, "bin/python", NULL) : g_strdup(given);
	g_autofree char *on_path = strchr(named, '/') ? NULL : g_find_program_in_path(named);
	g_autofree char *program = g_canonicalize_filename(on_path ? on_path : named, NULL);
	if (access(program, X_OK) < 0) {
		error_set(error, ERROR_INVALID, "--python %s: %s", program, strerror(errno));
		return NULL;
	}

	const char *entry = NULL;
	for (int links = 0; program && links < MAX_LINKS; links++) {
		if (mount_prefix_of(program, mounts, strings) && !entry)
			entry = g_string_chunk_insert(strings, program);
		g_autofree char *folder = g_path_get_dirname(program);
		g_autofree char *target = g_file_read_link(program, NULL);
		g_free(program);
		program = target ? g_canonicalize_filename(target, folder) : NULL;
	}
	if (entry)
		mount_base(entry, mounts, strings);
	else
		error_set(
			error, ERROR_INVALID,
			"--python %s is not in a virtual environment or a Python installation; for pyenv, pass the path "
			"that `pyenv which python` prints",
			given);
	return entry;
}
