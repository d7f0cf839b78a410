#include "cli/client/commands.h"
#include "cli/client/rest_client.h"
#include "cli/common/print.h"

static int rm(const struct options *options, struct error *error)
{
	cleanup_remote struct remote remote = { 0 };
	if (options_expect_operands(options, 1, UINT_MAX, error) < 0 ||
	    remote_open(&remote, options, error) < 0)
		return -1;

	int status = 0;
	for (char **sandbox = options->operands; *sandbox; sandbox++) {
		if (remote_choose(&remote, *sandbox, error) == 0 &&
		    remote_done(remote_call(&remote, "DELETE", "", NULL, error)) == 0)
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
		"  sandlot rm $(sandlot ls --label team=data --json | jq -r '.[].id')\n\n" REMOTE_HELP,
	.run = rm,
};
