/* `sandlot exec`: a foreground run of a program or of shell text. */
#include <string.h>

#include "cli/local/commands.h"
#include "cli/local/foreground.h"

static int build_exec_request(struct run_request *request, const struct options *options,
			      const struct setup *setup, struct error *error)
{
	(void)setup;
	const char *text = option_value(options, OPTION_COMMAND);
	if (!text && !options->operands[0])
		return fail(error, ERROR_INVALID,
			    "exec needs a program after --, or -c TEXT; see `sandlot exec --help`");
	request->command = text ? g_bytes_new(text, strlen(text)) : NULL;
	request->program = !text;
	request->argv = g_strdupv(options->operands);
	if (request->timeout_ms == TIMEOUT_DEFAULT)
		request->timeout_ms = 0;
	return 0;
}

static int exec_main(const struct options *options, struct error *error)
{
	return run_in_foreground(options, build_exec_request, error);
}

const struct command exec_command = {
	"exec",
	FOR_EXEC,
	"Run a program or shell text in a new sandbox",
	"Usage: sandlot exec [OPTIONS] -- PROGRAM [ARGS...]\n"
	"       sandlot exec [OPTIONS] -c TEXT [-- ARGS...]\n\n"
	"Runs a program, or shell text in bash, in a new sandbox. There is no timeout unless you set one.\n\n"
	"  sandlot exec -- python3 --version\n"
	"  sandlot exec --workspace . -c 'make && ./run-tests'\n"
	"  sandlot exec --mount ~/data:/data -c 'wc -l /data/*.csv'\n"
	"  sandlot exec --sandbox work -- ls -l    # in a sandbox on a server\n\n" EXIT_STATUS_HELP,
	exec_main,
	build_exec_request,
};
