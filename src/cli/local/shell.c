/* `sandlot shell`: a foreground run of an interactive shell. */
#include "cli/local/commands.h"
#include "cli/local/foreground.h"

static int build_shell_request(struct run_request *request, const struct options *options,
			       const struct setup *setup, struct error *error)
{
	if (options->operands[0])
		return fail(error, ERROR_INVALID,
			    "shell takes no arguments; for one command use `sandlot exec`");
	request->program = true;
	/* An image, or a server's sandbox, may have no bash. */
	char *bash_or_sh[] = { "sh", "-c", "command -v bash >/dev/null && exec bash; exec sh", NULL };
	bool is_host = !setup->spec.image && !option_value(options, OPTION_SANDBOX);
	request->argv = g_strdupv(is_host ? (char *[]){ "bash", NULL } : bash_or_sh);
	return 0;
}

static int shell_main(const struct options *options, struct error *error)
{
	return run_in_foreground(options, build_shell_request, error);
}

const struct command shell_command = {
	"shell",
	FOR_SHELL,
	"Open an interactive terminal in a new sandbox",
	"Usage: sandlot shell [OPTIONS]\n\n"
	"Opens bash in a new sandbox, on a terminal of the sandbox's own. The sandbox goes when you exit.\n\n"
	"  sandlot shell\n"
	"  sandlot shell --workspace .    # keep what you do\n"
	"  sandlot shell --sandbox work   # enter a sandbox on a server, which stays\n",
	shell_main,
	build_shell_request,
};
