/* `sandlot key`: manages a server's API keys. */
#include "cli/client/actions.h"
#include "cli/client/commands.h"
#include "cli/common/print.h"

static int create_key(struct rest_client *client, const struct options *options, struct error *error)
{
	json_t *body = json_pack("{so}", "name", text_or_null(option_value(options, OPTION_NAME)));
	g_autoptr(json_t) key = rest_client_call(client, "POST", "/v1/keys", body, error);
	if (key && isatty(STDERR_FILENO))
		say("made %s. Keep the key now: the server stores only its hash.", member_text(key, "id"));
	return key ? print_member(options, key, "key", error) : -1;
}

static int list_keys(struct rest_client *client, const struct options *options, struct error *error)
{
	static const struct column columns[] = {
		{ "ID", "id" },
		{ "NAME", "name" },
		{ "PREFIX", "prefix" },
		{ "CREATED", "created_at" },
		{ "REVOKED", "revoked_at" },
		{ NULL },
	};
	return action_print_list(client, options, "/v1/keys", columns, error);
}

static int revoke_key(struct rest_client *client, const struct options *options, struct error *error)
{
	g_autofree char *path = escaped_path("/v1/keys/", options->operands[1],
					     option_value(options, OPTION_PURGE) ? "?purge=true" : "");
	return discard_reply(rest_client_call(client, "DELETE", path, NULL, error));
}

static int key_main(const struct options *options, struct error *error)
{
	static const struct action actions[] = {
		{ "create", 0, 0, create_key },
		{ "ls", 0, 0, list_keys },
		{ "revoke", 1, 1, revoke_key },
		{ NULL },
	};
	return action_dispatch(actions, options, error);
}

const struct command key_command = {
	.name = "key",
	.scope = FOR_KEY,
	.help = "Usage: sandlot key create [--name NAME]\n"
		"       sandlot key ls\n"
		"       sandlot key revoke [--purge] KEY_ID\n\n"
		"Manages a server's API keys, which takes its first key. Each key sees only the sandboxes that it made.\n"
		"`create` prints the new key, which cannot be shown again. `revoke` takes an id from `ls`.\n\n"
		"  sandlot key create --name ci > ci.key\n\n" SERVER_HELP,
	.run = key_main,
};
