/* The operations that read a repository. The sandbox controls what git prints, so no shape can be assumed. */
#include "base/cleanup.h"
#include "sandbox/git/command.h"

#define HISTORY_LIMIT "--max-count=10000"

/* Steps through the fields of @output, each of which ends with a NUL. Starts with *@offset at 0. */
static const char *next_field(const GString *output, size_t *offset)
{
	if (*offset >= output->len)
		return NULL;
	const char *field = output->str + *offset;
	*offset += strlen(field) + 1;
	return field;
}

static void read_branch_header(json_t *answer, const char *line)
{
	g_auto(GStrv) words = g_strsplit(line, " ", 4);
	if (g_strv_length(words) < 3)
		return;
	if (g_str_equal(words[1], "branch.head") && !g_str_equal(words[2], "(detached)"))
		json_object_set_new(answer, "branch", text_or_null(words[2]));
	if (g_str_equal(words[1], "branch.upstream"))
		json_object_set_new(answer, "upstream", text_or_null(words[2]));
	if (g_str_equal(words[1], "branch.ab") && words[3]) {
		json_object_set_new(answer, "ahead", json_integer(g_ascii_strtoll(words[2], NULL, 10)));
		json_object_set_new(answer, "behind",
				    json_integer(g_ascii_strtoll(words[3] + !!*words[3], NULL, 10)));
	}
}

/* A line of the second porcelain format, whose first letter says how many words come before the path. */
static json_t *changed_file(const char *line, const char *from)
{
	static const unsigned words_before[128] = { ['1'] = 8, ['2'] = 9, ['u'] = 10, ['?'] = 1 };
	unsigned count = words_before[line[0] & 127];
	g_auto(GStrv) words = g_strsplit(line, " ", (int)count + 1);
	if (count == 0 || g_strv_length(words) != count + 1)
		return NULL;
	const char *letters = line[0] == '?' ? "??" : (line[0] == 'u' ? "UU" : words[1]);
	if (strlen(letters) != 2)
		return NULL;
	return json_pack("{so so* so so}", "path", text_or_null(words[count]), "from",
			 from ? text_or_null(from) : NULL, "index", text_to_json(letters, 1), "worktree",
			 text_to_json(letters + 1, 1));
}

int git_status(struct git *git, struct error *error)
{
	struct git_command command = { { "status", "--porcelain=v2", "--branch", "--untracked-files=all",
					 "-z" } };
	g_autoptr(GString) output = git_run_for_output(git, &command, error);
	if (!output)
		return -1;
	json_t *files = json_array();
	size_t offset = 0;
	for (const char *line; (line = next_field(output, &offset));)
		if (line[0] == '#')
			read_branch_header(git->answer, line);
		else
			json_array_append_new(
				files,
				changed_file(line, line[0] == '2' ? next_field(output, &offset) : NULL));
	return json_object_set_new(git->answer, "files", files);
}

int git_history(struct git *git, struct error *error)
{
	static const char *const names[] = { "hash", "author", "email", "timestamp", "message" };
	struct git_command command = { { "log", "-z", HISTORY_LIMIT,
					 "--format=%H%x00%an%x00%ae%x00%aI%x00%B" } };
	g_autoptr(GString) output = git_run_for_output(git, &command, error);
	if (!output)
		return -1;
	json_t *commits = json_array();
	for (size_t offset = 0; offset < output->len;) {
		json_t *commit = json_object();
		for (size_t i = 0; i < LENGTH(names); i++)
			json_object_set_new(commit, names[i],
					    text_or_null(next_field(output, &offset) ?: ""));
		json_array_append_new(commits, commit);
	}
	return json_object_set_new(git->answer, "commits", commits);
}

int git_list_branches(struct git *git, struct error *error)
{
	struct git_command command = { { "for-each-ref", "--format=%(HEAD)%(refname:lstrip=2)%00",
					 "refs/heads" } };
	g_autoptr(GString) output = git_run_for_output(git, &command, error);
	if (!output)
		return -1;
	json_t *branches = json_array();
	size_t offset = 0;
	for (const char *line; (line = next_field(output, &offset));) {
		line += line[0] == '\n';
		if (line[0])
			json_array_append_new(branches, text_or_null(line + 1));
		if (line[0] == '*')
			json_object_set_new(git->answer, "current", text_or_null(line + 1));
	}
	return json_object_set_new(git->answer, "branches", branches);
}

int git_list_remotes(struct git *git, struct error *error)
{
	struct git_command command = { { "config", "--local", "--null", "--get-regexp",
					 "^remote\\..*\\.url$" },
				       .may_find_nothing = true };
	g_autoptr(GString) output = git_run_for_output(git, &command, error);
	if (!output)
		return -1;
	json_t *remotes = json_array();
	size_t offset = 0;
	for (const char *entry; (entry = next_field(output, &offset));) {
		const char *end = strstr(entry, ".url\n"), *name = entry + strlen("remote.");
		if (end && end - entry > (ptrdiff_t)strlen("remote."))
			json_array_append_new(remotes,
					      json_pack("{so so}", "name",
							text_to_json(name, (size_t)(end - name)), "url",
							text_or_null(end + strlen(".url\n"))));
	}
	return json_object_set_new(git->answer, "remotes", remotes);
}

int git_get_config(struct git *git, struct error *error)
{
	const char *scope = git_scope(git->request, error);
	if (!scope || git_require(git->request->key, "a key", error) < 0)
		return -1;
	struct git_command command = { { "config", scope, "--null", "--get", git->request->key },
				       .anywhere = !g_str_equal(scope, "--local"),
				       .may_find_nothing = true };
	g_autoptr(GString) output = git_run_for_output(git, &command, error);
	if (output && output->len > 0)
		json_object_set_new(git->answer, "value", text_or_null(output->str));
	return output ? 0 : -1;
}
