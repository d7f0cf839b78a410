#include "cli/local/missing_file.h"

#include <string.h>
#include <unistd.h>

#include "base/layout.h"

static const struct message_form {
	const char *pattern;
	bool beside_script;
	const char *ending; /* an extension that the message may leave out */
} message_forms[] = {
	{ "No module named '(\\w+)'", true, ".py" },
	{ "Cannot find module '(\\.[^']+)'", true, ".js" },
	{ "fatal error: (\\S+): No such file", true, "" },
	{ "[Nn]o such file or directory(?::|, \\w+) '([^']+)'", false, "" },
	{ "'([^']+)': (?:\\[Errno 2\\] )?No such file", false, "" },
	{ "([^\\s']+): No such file", false, "" },
	{ "(\\S*/\\S+): command not found", false, "" },
};

static char *find_on_host(const struct message_form *form, const char *script, const char *name)
{
	if (g_str_has_prefix(name, SANDBOX_WORKSPACE "/"))
		name += strlen(SANDBOX_WORKSPACE "/");
	g_autofree char *folder = g_path_get_dirname(form->beside_script && script ? script : ".");
	g_autofree char *plain = g_path_is_absolute(name) || g_str_equal(folder, ".")
					 ? g_strdup(name)
					 : g_build_filename(folder, name, NULL);
	g_autofree char *full = g_strconcat(plain, form->ending, NULL);
	if (access(full, F_OK) == 0)
		return g_steal_pointer(&full);
	return access(plain, F_OK) == 0 ? g_steal_pointer(&plain) : NULL;
}

char *missing_file_on_host(const struct setup *setup, const char *script, const char *error_output)
{
	for (const struct message_form *form = message_forms;
	     form < message_forms + G_N_ELEMENTS(message_forms); form++) {
		g_autoptr(GRegex) pattern = g_regex_new(form->pattern, 0, 0, NULL);
		g_autoptr(GMatchInfo) match = NULL;
		if (!g_regex_match(pattern, error_output, 0, &match))
			continue;
		g_autofree char *name = g_match_info_fetch(match, 1);
		g_autofree char *path = find_on_host(form, script, name);
		g_autofree char *inside = path ? setup_path_inside(setup, path) : NULL;
		if (path && !inside)
			return g_steal_pointer(&path);
	}
	return NULL;
}
