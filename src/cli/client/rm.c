/* `sandlot rm`: deletes sandboxes on a server. */
#include "cli/client/commands.h"
#include "cli/client/rest_client.h"
#include "cli/common/print.h"

static int rm_main(const struct options *options, struct error *error)
{
	cleanup_rest_client struct rest_client client = { 0 };
	if (options_expect_operands(options, 1, UINT_MAX, error) < 0 ||
	    rest_client_open(&client, options, error) < 0)
		return -1;

	int status = 0;
	for (char **sandbox = options->operands; *sandbox; sandbox++) {
		if (rest_client_select(&client, *sandbox, error) == 0 &&
		    discard_reply(rest_client_call(&client, "DELETE", "", NULL, error)) == 0)
			continue;
		if (error->kind != ERROR_NOT_FOUND)
			return -1;
		say("%s", error->message);
		status = EXIT_SANDLOT_FAILED;
	}
	return status;
}

const struct command rm_command = {
	.name = "rm",
	.scope = FOR_RM,
	.help = "Usage: sandlot rm [OPTIONS] SANDBOX...\n\n"
		"Deletes sandboxes, by id or name, with their files and whatever runs in them. One that does not exist\n"
		"is reported, and the others are still deleted.\n\n"
		"  sandlot rm work\n"
		"  sandlot rm $(sandlot ls --label team=data --json | jq -r '.[].id')\n\n" SERVER_HELP,
	.run = rm_main,
};
