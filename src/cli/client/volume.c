/* `sandlot volume`: manages a server's volumes. */
#include "cli/client/actions.h"
#include "cli/client/commands.h"

static int create_volume(struct rest_client *client, const struct options *options, struct error *error)
{
	json_t *body = json_pack("{so}", "name", text_or_null(options->operands[1]));
	g_autoptr(json_t) volume = rest_client_call(client, "POST", "/v1/volumes", body, error);
	return volume ? print_member(options, volume, "id", error) : -1;
}

static int list_volumes(struct rest_client *client, const struct options *options, struct error *error)
{
	static const struct column columns[] = {
		{ "ID", "id" }, { "NAME", "name" }, { "CREATED", "created_at" }, { NULL }
	};
	return action_print_list(client, options, "/v1/volumes", columns, error);
}

static int delete_volumes(struct rest_client *client, const struct options *options, struct error *error)
{
	return action_delete_each(client, "/v1/volumes/", options->operands + 1, error);
}

static int volume_main(const struct options *options, struct error *error)
{
	static const struct action actions[] = {
		{ "create", 1, 1, create_volume },
		{ "ls", 0, 0, list_volumes },
		{ "rm", 1, MANY_OPERANDS, delete_volumes },
		{ NULL },
	};
	return action_dispatch(actions, options, error);
}

const struct command volume_command = {
	.name = "volume",
	.scope = FOR_VOLUME,
	.help = "Usage: sandlot volume create NAME\n"
		"       sandlot volume ls\n"
		"       sandlot volume rm VOLUME...\n\n"
		"A volume is a folder that outlives sandboxes, and that several of one key's can mount at once. `rm`\n"
		"deletes its files, once no sandbox mounts it.\n\n"
		"  sandlot volume create data\n"
		"  sandlot create --volume data:/data\n"
		"  sandlot create --volume data:/input:ro,subpath=2024\n\n" SERVER_HELP,
	.run = volume_main,
};
