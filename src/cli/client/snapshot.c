/* `sandlot snapshot`, and the commands that act on one sandbox: fork, rollback, pause and resume. */
#include "cli/client/actions.h"
#include "cli/client/commands.h"

static int create_snapshot(struct rest_client *client, const struct options *options, struct error *error)
{
	double timeout_s = 0;
	if (option_number(options, OPTION_UNUSED_FOR, &timeout_s, error) < 0 ||
	    rest_client_select(client, options->operands[1], error) < 0)
		return -1;
	json_t *body = json_pack("{so sb so?}", "name", text_or_null(option_value(options, OPTION_NAME)),
				 "replace", option_value(options, OPTION_REPLACE) != NULL, "idle_timeout",
				 option_value(options, OPTION_UNUSED_FOR) ? json_real(timeout_s) : NULL);
	g_autoptr(json_t) snapshot = rest_client_call(client, "POST", "/snapshot", body, error);
	return snapshot ? print_member(options, snapshot, "id", error) : -1;
}

static int list_snapshots(struct rest_client *client, const struct options *options, struct error *error)
{
	static const struct column columns[] = {
		{ "ID", "id" },
		{ "NAME", "name" },
		{ "SANDBOX", "sandbox" },
		{ "BYTES", "size_bytes" },
		{ "CREATED", "created_at" },
		{ NULL },
	};
	return action_print_list(client, options, "/v1/snapshots", columns, error);
}

static int delete_snapshots(struct rest_client *client, const struct options *options, struct error *error)
{
	return action_delete_each(client, "/v1/snapshots/", options->operands + 1, error);
}

static int snapshot_main(const struct options *options, struct error *error)
{
	static const struct action actions[] = {
		{ "create", 1, 1, create_snapshot },
		{ "ls", 0, 0, list_snapshots },
		{ "rm", 1, MANY_OPERANDS, delete_snapshots },
		{ NULL },
	};
	return action_dispatch(actions, options, error);
}

const struct command snapshot_command = {
	.name = "snapshot",
	.scope = FOR_SNAPSHOT,
	.help = "Usage: sandlot snapshot create [--name NAME] SANDBOX\n"
		"       sandlot snapshot ls\n"
		"       sandlot snapshot rm SNAPSHOT...\n\n"
		"A snapshot is a copy of a sandbox's files: its workspace, its home and what it has installed. It holds\n"
		"no memory and no processes. `create` prints its id. One with no name is deleted after a week unused.\n\n"
		"  sandlot snapshot create work --name base\n"
		"  sandlot create --snapshot base\n"
		"  sandlot rollback work base\n\n" SERVER_HELP,
	.run = snapshot_main,
};

/* Posts @body, which it takes over, to a route of the sandbox that the first operand names. */
static json_t *post_to_sandbox(const struct options *options, unsigned operands, const char *route,
			       json_t *body, struct error *error)
{
	g_autoptr(json_t) owned = body;
	cleanup_rest_client struct rest_client client = { 0 };
	if (options_expect_operands(options, operands, operands, error) < 0 ||
	    rest_client_open(&client, options, error) < 0 ||
	    rest_client_select(&client, options->operands[0], error) < 0)
		return NULL;
	return rest_client_call(&client, "POST", route, json_incref(owned), error);
}

static int fork_main(const struct options *options, struct error *error)
{
	json_t *body = json_pack("{so}", "name", text_or_null(option_value(options, OPTION_NAME)));
	g_autoptr(json_t) sandbox = post_to_sandbox(options, 1, "/fork", body, error);
	return sandbox ? print_member(options, sandbox, "id", error) : -1;
}

const struct command fork_command = {
	.name = "fork",
	.scope = FOR_FORK,
	.help = "Usage: sandlot fork [OPTIONS] SANDBOX\n\n"
		"Makes a sandbox with another's settings and a copy of its files, and prints its id. Processes and\n"
		"variables are not copied.\n\n"
		"  sandlot fork work --name trial\n\n" SERVER_HELP,
	.run = fork_main,
};

static int rollback_main(const struct options *options, struct error *error)
{
	const char *target = options->operands[0] ? options->operands[1] : NULL;
	return discard_reply(post_to_sandbox(options, 2, "/rollback",
					     json_pack("{so}", "snapshot", text_or_null(target)), error));
}

const struct command rollback_command = {
	.name = "rollback",
	.scope = FOR_STATE_CHANGE,
	.help = "Usage: sandlot rollback [OPTIONS] SANDBOX SNAPSHOT\n\n"
		"Replaces a sandbox's files by a snapshot's. Its processes end, and its services start again. Volumes\n"
		"are left as they are.\n\n"
		"  sandlot rollback work base\n\n" SERVER_HELP,
	.run = rollback_main,
};

static int pause_or_resume_main(const struct options *options, struct error *error)
{
	g_autofree char *route = g_strconcat("/", options->command, NULL);
	return discard_reply(post_to_sandbox(options, 1, route, json_object(), error));
}

const struct command pause_command = {
	.name = "pause",
	.scope = FOR_STATE_CHANGE,
	.help = "Usage: sandlot pause [OPTIONS] SANDBOX\n\n"
		"Freezes a sandbox's processes and their timeouts. They stay in memory, so a restart of the server ends\n"
		"them. `sandlot resume` continues them, as does a command that uses the sandbox.\n\n"
		"  sandlot pause work\n\n" SERVER_HELP,
	.run = pause_or_resume_main,
};

const struct command resume_command = {
	.name = "resume",
	.scope = FOR_STATE_CHANGE,
	.help = "Usage: sandlot resume [OPTIONS] SANDBOX\n\n"
		"Lets a paused sandbox's processes continue.\n\n"
		"  sandlot resume work\n\n" SERVER_HELP,
	.run = pause_or_resume_main,
};
