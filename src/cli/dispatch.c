#include "cli/dispatch.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "cli/common/backends.h"
#include "cli/common/print.h"
#include "cli/local/commands.h"
#include "egress/gateway_process.h"

static const struct command *const local_commands[] = {
	&run_command, &exec_command, &shell_command, &batch_command, &doctor_command,
};

/* The commands of sandlot-http. They are named here because `sandlot --help` lists them too. */
static const struct {
	const char *name;
	const char *summary;
} http_commands[] = {
	{ "server", "Serve long-lived sandboxes over HTTP" },
	{ "mcp", "Give an MCP client a sandbox, over stdio" },
	{ "agent", "Have a language model carry out a task in a sandbox" },
	{ "create", "Make a sandbox on a server" },
	{ "ls", "List a server's sandboxes" },
	{ "cp", "Copy files and folders into a sandbox or out of it" },
	{ "logs", "Print the output of a sandbox's background process" },
	{ "rm", "Delete sandboxes" },
	{ "image", "Pull, import, build, list and remove OCI images" },
	{ "snapshot", "Save, list and delete copies of sandboxes' files" },
	{ "fork", "Make a sandbox with a copy of another's files" },
	{ "rollback", "Put a sandbox's files back as a snapshot has them" },
	{ "pause", "Freeze a sandbox's processes" },
	{ "resume", "Let a paused sandbox continue" },
	{ "volume", "Create, list and delete folders that sandboxes share" },
	{ "key", "Create, list and revoke a server's API keys" },
};

static void print_overview(FILE *stream)
{
	fputs("Sandlot runs untrusted code in a sandbox that starts in milliseconds.\n\n"
	      "Usage: sandlot COMMAND [OPTIONS]\n\n",
	      stream);
	for (size_t i = 0; i < LENGTH(local_commands); i++)
		fprintf(stream, "  %-8s %s\n", local_commands[i]->name, local_commands[i]->summary);
	for (size_t i = 0; i < LENGTH(http_commands); i++)
		fprintf(stream, "  %-8s %s\n", http_commands[i].name, http_commands[i].summary);
	fputs("\nTry `sandlot run -c 'print(6 * 7)'`. `sandlot COMMAND --help` says more.\n", stream);
}

/* Replaces this process with sandlot-http, with the same arguments. Returns only on failure. */
static int exec_http(char **argv, struct error *error)
{
	g_autofree char *path = http_program_path();
	if (!path)
		return fail_errno(error, "find this program through /proc");
	execv(path, argv);
	return fail_errno(error, "run %s, which belongs beside sandlot", path);
}

/* Whether the options of a local command ask for something that only sandlot-http has. */
static bool options_need_http(const struct options *options)
{
	bool may_ask_model = option_value(options, OPTION_MODEL_URL) &&
			     (options->scope == FOR_BATCH || option_value(options, OPTION_AGENT_FALLBACK));
	return may_ask_model || backends_need_http(options) || option_value(options, OPTION_SANDBOX);
}

static int execute_command(const struct http_features *http, const struct command *command, int argc,
			   char **argv, struct error *error)
{
	cleanup_with(options_clear) struct options options = { 0 };
	if (options_parse(&options, command->scope, argc - 1, argv + 1, error) < 0)
		return -1;
	if (option_value(&options, OPTION_HELP)) {
		puts(command->help);
		options_print_help(command->scope);
		return 0;
	}
	if (!http)
		return options_need_http(&options) ? exec_http(argv, error) : command->run(&options, error);

	options.execute_task = http->execute_task;
	if (option_value(&options, OPTION_SANDBOX))
		return http->run_in_sandbox(&options, command->build_request, error);
	return command->run(&options, error);
}

static const struct command *find_command(const struct http_features *http, const char *name)
{
	for (size_t i = 0; i < LENGTH(local_commands); i++)
		if (g_str_equal(name, local_commands[i]->name))
			return local_commands[i];
	for (size_t i = 0; http && http->commands[i]; i++)
		if (g_str_equal(name, http->commands[i]->name))
			return http->commands[i];
	return NULL;
}

static bool is_http_command(const char *name)
{
	for (size_t i = 0; i < LENGTH(http_commands); i++)
		if (g_str_equal(name, http_commands[i].name))
			return true;
	return false;
}

static int dispatch(const struct http_features *http, int argc, char **argv, struct error *error)
{
	static const char *const help_words[] = { "--help", "-h", "help", NULL };
	bool wants_help = argc > 1 && g_strv_contains(help_words, argv[1]);
	if (argc < 2 || (wants_help && argc == 2)) {
		print_overview(wants_help ? stdout : stderr);
		return wants_help ? 0 : EXIT_SANDLOT_FAILED;
	}
	if (wants_help)
		return dispatch(http, 3, (char *[]){ argv[0], argv[2], "--help", NULL }, error);
	if (g_str_equal(argv[1], "--version")) {
		puts("sandlot " SANDLOT_VERSION);
		return 0;
	}
	const struct command *command = find_command(http, argv[1]);
	if (command)
		return execute_command(http, command, argc, argv, error);
	if (!http && is_http_command(argv[1]))
		return exec_http(argv, error);
	return fail(error, ERROR_INVALID, "unknown command \"%s\"; see `sandlot --help`", argv[1]);
}

int cli_dispatch(const struct http_features *http, int argc, char **argv)
{
	struct error error;
	int status = dispatch(http, argc, argv, &error);
	if (status < 0)
		say("%s", error.message);
	return status < 0 ? EXIT_SANDLOT_FAILED : status;
}

void cli_init_process(void)
{
	/* Otherwise one of our own descriptors would take the place of a closed standard stream. */
	for (int fd = 0; fd < 3; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
			_exit(EXIT_SANDLOT_FAILED);
	signal(SIGPIPE, SIG_IGN);
	/* With SIGCHLD ignored, the kernel would discard each child's status and free its pid. */
	signal(SIGCHLD, SIG_DFL);
}
