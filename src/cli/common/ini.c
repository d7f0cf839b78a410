#include "cli/common/ini.h"

#include <string.h>

#include "util/text.h"

/* No shell has processed the value, so quotes and a leading ~/ would otherwise be taken literally. */
static char *unquote_and_expand(const char *written)
{
	size_t length = strlen(written);
	bool quoted = length >= 2 && strchr("\"'", written[0]) && written[length - 1] == written[0];
	g_autofree char *value = quoted ? g_strndup(written + 1, length - 2) : g_strdup(written);
	const char *home = getenv("HOME");
	return home && g_str_has_prefix(value, "~/") ? g_strconcat(home, value + 1, NULL)
						     : g_steal_pointer(&value);
}

static int read_group(GKeyFile *file, const char *path, const char *group, ini_key_handler *on_key,
		      void *user, struct error *error)
{
	if (g_ascii_strcasecmp(group, "sandlot") != 0)
		return fail(error, ERROR_INVALID, "%s: unknown group [%s]; settings go under [sandlot]", path,
			    group);
	g_auto(GStrv) keys = g_key_file_get_keys(file, group, NULL, NULL);
	for (char **key = keys; *key; key++) {
		g_autofree char *name = g_strdelimit(g_ascii_strdown(*key, -1), "_", '-');
		g_autofree char *written = g_key_file_get_value(file, group, *key, NULL);
		g_autofree char *value = unquote_and_expand(g_strstrip(written));
		if (on_key(path, name, value, user, error) < 0)
			return -1;
	}
	return 0;
}

/* g_get_user_config_dir may ask the name service, which a static program cannot do. */
static char *default_path(void)
{
	const char *folder = getenv("XDG_CONFIG_HOME");
	const char *home = getenv("HOME");
	if (folder && folder[0] == '/')
		return g_build_filename(folder, "sandlot/sandlot.ini", NULL);
	return g_build_filename(home && home[0] ? home : "/", ".config/sandlot/sandlot.ini", NULL);
}

int ini_read(ini_key_handler *on_key, void *user, struct error *error)
{
	const char *named = getenv("SANDLOT_CONFIG");
	bool is_named = named && named[0];
	g_autofree char *path = is_named ? g_strdup(named) : default_path();
	if (!is_named && !g_file_test(path, G_FILE_TEST_EXISTS))
		return 0;

	g_autofree char *contents = NULL;
	size_t size = 0;
	g_autoptr(GError) failure = NULL;
	if (!g_file_get_contents(path, &contents, &size, &failure))
		return fail(error, ERROR_INVALID, "%s", failure->message);
	const char *start = text_skip_bom(contents, &size);

	/* GLib knows only # for comments. */
	g_autoptr(GString) text = g_string_append_len(g_string_new("\n"), start, (gssize)size);
	g_string_replace(text, "\n;", "\n#", 0);
	g_autoptr(GKeyFile) file = g_key_file_new();
	if (!g_key_file_load_from_data(file, text->str, text->len, G_KEY_FILE_NONE, &failure))
		return fail(error, ERROR_INVALID, "%s: %s", path, failure->message);

	g_auto(GStrv) groups = g_key_file_get_groups(file, NULL);
	for (char **group = groups; *group; group++)
		if (read_group(file, path, *group, on_key, user, error) < 0)
			return -1;
	return 0;
}
