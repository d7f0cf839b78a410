#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "cli/table.h"

static int create_key(const struct remote *remote, const struct options *options, struct error *error)
{
	json_t *body = json_pack("{so}", "name", text_or_null(option_value(options, OPTION_NAME)));
	g_autoptr(json_t) key = remote_call(remote, "POST", "/v1/keys", body, error);
	if (key && isatty(STDERR_FILENO))
		say("made %s. Keep the key now: the server stores only its hash.", member_text(key, "id"));
	return key ? print_member(options, key, "key", error) : -1;
}

static int list_keys(const struct remote *remote, const struct options *options, struct error *error)
{
	static const struct column columns[] = {
		{ "ID", "id" },
		{ "NAME", "name" },
		{ "PREFIX", "prefix" },
		{ "CREATED", "created_at" },
		{ "REVOKED", "revoked_at" },
		{ NULL },
	};
	g_autoptr(json_t) page = remote_call(remote, "GET", "/v1/keys", NULL, error);
	return page ? print_items(options, json_object_get(page, "items"), columns, error) : -1;
}

static int revoke_key(const struct remote *remote, const struct options *options, struct error *error)
{
	g_autofree char *path = remote_path("/v1/keys/", options->operands[1],
					    option_value(options, OPTION_PURGE) ? "?purge=true" : "");
	return remote_done(remote_call(remote, "DELETE", path, NULL, error));
}

static const struct action {
	const char *name;
	unsigned operands; /* with its own name */
	int (*perform)(const struct remote *remote, const struct options *options, struct error *error);
} actions[] = { { "create", 1, create_key }, { "ls", 1, list_keys }, { "revoke", 2, revoke_key } };

static int key(const struct options *options, struct error *error)
{
	cleanup_remote struct remote remote = { 0 };
	for (const struct action *action = actions; action < actions + LENGTH(actions); action++) {
		if (g_strcmp0(options->operands[0], action->name) != 0)
			continue;
		if (options_expect_operands(options, action->operands, action->operands, error) < 0 ||
		    remote_open(&remote, options, error) < 0)
			return -1;
		return action->perform(&remote, options, error);
	}
	return fail(error, ERROR_INVALID, "key needs create, ls or revoke; see `sandlot key --help`");
}

const struct command key_command = {
	.name = "key",
	.scope = FOR_KEY,
	.help = "Usage: sandlot key create [--name NAME]\n"
		"       sandlot key ls\n"
		"       sandlot key revoke [--purge] KEY_ID\n\n"
		"Manages a server's API keys, which takes its first key. Each key sees only the sandboxes that it made.\n"
		"`create` prints the new key, which cannot be shown again. `revoke` takes an id from `ls`.\n\n"
		"  sandlot key create --name ci > ci.key\n\n" REMOTE_HELP,
	.run = key,
};
