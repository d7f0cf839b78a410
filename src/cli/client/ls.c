/* `sandlot ls`: lists a server's sandboxes. */
#include "cli/client/commands.h"
#include "cli/client/rest_client.h"
#include "cli/client/table.h"
#include "cli/common/print.h"

static const struct column columns[] = {
	{ "ID", "id" },
	{ "NAME", "name" },
	{ "STATE", "state" },
	{ "LANGUAGE", "language" },
	{ "CREATED", "created_at" },
	{ "LABELS", "labels" },
	{ NULL },
};

static char *first_page_path(const struct options *options)
{
	GString *path = g_string_new("/v1/sandboxes?limit=100");
	for (const char *const *label = option_values(options, OPTION_LABEL); *label; label++) {
		g_string_append(path, "&label=");
		g_string_append_uri_escaped(path, *label, NULL, FALSE);
	}
	return g_string_free(path, FALSE);
}

static int ls_main(const struct options *options, struct error *error)
{
	cleanup_rest_client struct rest_client client = { 0 };
	if (options_expect_operands(options, 0, 0, error) < 0 ||
	    rest_client_open(&client, options, error) < 0)
		return -1;

	g_autoptr(json_t) items = json_array();
	bool is_partial = false;
	g_autofree char *first = first_page_path(options);
	g_autofree char *resuming = g_strconcat(first, "&cursor=", NULL);
	for (g_autofree char *path = g_strdup(first); path;) {
		g_autoptr(json_t) page = rest_client_call(&client, "GET", path, NULL, error);
		if (!page)
			return -1;
		json_array_extend(items, json_object_get(page, "items"));
		is_partial |= json_object_get(page, "missing_servers") != NULL;
		const char *next = member_text(page, "next");
		g_free(path);
		path = next[0] ? escaped_path(resuming, next, "") : NULL;
	}
	if (is_partial)
		say("a server of the cluster is not answering, so its sandboxes are left out");
	return print_items(options, items, columns, error);
}

const struct command ls_command = {
	.name = "ls",
	.scope = FOR_LS,
	.help = "Usage: sandlot ls [OPTIONS]\n\n"
		"Lists your sandboxes on a server, oldest first.\n\n"
		"  sandlot ls\n"
		"  sandlot ls --label team=data --json\n\n" SERVER_HELP,
	.run = ls_main,
};
