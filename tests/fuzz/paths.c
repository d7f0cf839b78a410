/*
 * Paths, after a letter: 'g' a glob's line and a path's, 'b' the steps of a path to make in a folder with
 * planted links, or 'r' a caller's path to resolve. Files are made beneath the working directory.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/io.h"
#include "base/tree.h"
#include "cli/common/beneath.h"
#include "engine/box/box_view.h"
#include "fuzz.h"
#include "guest/files/operations.h"

/* Even if every link and every .. were followed, a path of so few steps would stay beneath "deep". */
#define OUTER "deep/1/2/3/4/5/6/7/8"
#define INNER OUTER "/inner"
enum {
	MAX_STEPS = 7,
	MAX_GLOB_STEPS = 10
};

/* Slow, and plainly right. */
static bool steps_match(char **glob, char **path, int flags)
{
	if (!*glob || !*path)
		return !*glob && !*path;
	if (!g_str_equal(*glob, "**"))
		return fnmatch(*glob, *path, flags) == 0 && steps_match(glob + 1, path + 1, flags);
	return !glob[1] || steps_match(glob + 1, path, flags) || steps_match(glob, path + 1, flags);
}

static bool is_tidy(char **steps)
{
	for (char **step = steps; *step; step++)
		if (!**step || strlen(*step) > NAME_MAX || step - steps == MAX_GLOB_STEPS)
			return false;
	return *steps;
}

static void check_glob(struct input input)
{
	g_autofree char *glob = take_line(&input);
	g_autofree char *path = take_line(&input);
	bool ignore_case = input.size > 0;
	bool matches = glob_matches(glob, path, ignore_case);
	g_auto(GStrv) globs = g_strsplit(glob, "/", -1);
	g_auto(GStrv) steps = g_strsplit(path, "/", -1);
	if (!is_tidy(globs) || !is_tidy(steps))
		return;
	char **compared = globs[1] ? steps : steps + g_strv_length(steps) - 1;
	g_assert_cmpint(matches, ==, steps_match(globs, compared, ignore_case ? FNM_CASEFOLD : 0));
}

static void plant_links(void)
{
	g_autofree char *outside = g_canonicalize_filename(OUTER "/outside", NULL);
	g_assert_no_errno(g_mkdir_with_parents(INNER "/folder", 0700));
	g_assert_no_errno(g_mkdir_with_parents(outside, 0700));
	g_assert_no_errno(symlink("..", INNER "/up"));
	g_assert_no_errno(symlink(outside, INNER "/absolute"));
	g_assert_no_errno(symlink("../outside/made", INNER "/dangling"));
	g_assert_no_errno(symlink("../../outside", INNER "/folder/up"));
}

static enum tree_step count_outside(const struct tree_entry *entry, void *count)
{
	++*(int *)count;
	return g_str_equal(entry->name, "inner") ? TREE_SKIP : TREE_CONTINUE;
}

static void check_beneath(struct input input)
{
	static const char *const names[] = { "new", "folder", "up", "absolute", "dangling", "..", ".", "" };
	static int inner_fd = -1;
	if (inner_fd < 0) {
		plant_links();
		inner_fd = open(INNER, O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
	g_autofree char *outside = g_canonicalize_filename(OUTER "/outside", NULL);
	g_autoptr(GString) path = g_string_new(take_byte(&input) == '/' ? outside : ".");
	for (int i = 0; i < MAX_STEPS && input.size > 0; i++)
		g_string_append_printf(path, "/%s", names[take_byte(&input) % LENGTH(names)]);

	g_autofree char *name = g_path_get_basename(path->str);
	cleanup_fd int parent_fd = open_parent_beneath(inner_fd, path->str);
	cleanup_fd int fd = open_beneath(parent_fd, name, O_WRONLY | O_CREAT, 0600);
	int count = 0;
	tree_walk(AT_FDCWD, "deep", count_outside, &count);
	g_assert_cmpint(count, ==, 10);
	if (fd >= 0)
		g_assert_no_errno(unlinkat(parent_fd, name, 0));
}

static int open_no_workspace(struct box *box G_GNUC_UNUSED)
{
	return -1;
}

static void check_resolution(struct input input)
{
	static const struct backend_ops ops = { .open_workspace = open_no_workspace };
	g_autofree char *path = take_line(&input);
	struct sandbox_spec spec = { .workdir = input.size > 0 ? "/tmp/elsewhere" : NULL };
	struct box_view view = { &(struct box){ &(struct backend){ &ops } }, &spec };
	g_autofree char *resolved = box_resolve_path(&view, path);
	g_autofree char *again = box_resolve_path(&view, resolved);
	g_assert_true(resolved[0] == '/' && g_str_equal(resolved, again));

	/* It is what a shell in the working directory would mean, but for a leading workspace/. */
	bool at_home = path[0] == '~' && (!path[1] || path[1] == '/');
	g_autofree char *spelled = at_home ? g_strconcat(SANDBOX_HOME, path + 1, NULL) : g_strdup(path);
	g_autofree char *meant = g_canonicalize_filename(spelled, sandbox_spec_workdir(&spec));
	g_autofree char *from_root = g_canonicalize_filename(spelled, "/");
	g_autofree char *plain = g_canonicalize_filename(resolved, "/");
	g_assert_true(g_str_equal(plain, meant) ||
		      (!spec.workdir && strstr(path, "workspace") && g_str_equal(plain, from_root)));
}

void fuzz_one(struct input input)
{
	uint8_t letter = take_byte(&input);
	(letter == 'g' ? check_glob : letter == 'b' ? check_beneath : check_resolution)(input);
}
