#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "cli/common/backends.h"
#include "cli/common/commands.h"
#include "egress/gateway_protocol.h"
#include "engine/agent/agent.h"
#include "gateway/gateway.h"
#include "images/import/worker.h"

static const struct command *const commands[] = {
	&run_command, &exec_command, &shell_command, &batch_command, &doctor_command,
};

/* This file is both programs' main. `sandlot` starts quickly by leaving HTTP and the store to the other. */
#ifdef SANDLOT_HTTP
#define IN_HTTP(command) (&(command))
#else
#define IN_HTTP(command) NULL
#endif

run_executor *const task_executor = IN_HTTP(execute_task);

static const struct http_row {
	const char *name;
	const char *summary;
	const struct command *command;
} http_rows[] = {
	{ "server", "Serve long-lived sandboxes over HTTP", IN_HTTP(server_command) },
	{ "mcp", "Give an MCP client a sandbox, over stdio", IN_HTTP(mcp_command) },
	{ "agent", "Have a language model carry out a task in a sandbox", IN_HTTP(agent_command) },
	{ "create", "Make a sandbox on a server", IN_HTTP(create_command) },
	{ "ls", "List a server's sandboxes", IN_HTTP(ls_command) },
	{ "cp", "Copy files and folders into a sandbox or out of it", IN_HTTP(cp_command) },
	{ "logs", "Print the output of a sandbox's background process", IN_HTTP(logs_command) },
	{ "rm", "Delete sandboxes", IN_HTTP(rm_command) },
	{ "image", "Pull, import, build, list and remove OCI images", IN_HTTP(image_command) },
	{ "snapshot", "Save, list and delete copies of sandboxes' files", IN_HTTP(snapshot_command) },
	{ "fork", "Make a sandbox with a copy of another's files", IN_HTTP(fork_command) },
	{ "rollback", "Put a sandbox's files back as a snapshot has them", IN_HTTP(rollback_command) },
	{ "pause", "Freeze a sandbox's processes", IN_HTTP(pause_command) },
	{ "resume", "Let a paused sandbox continue", IN_HTTP(resume_command) },
	{ "volume", "Create, list and delete folders that sandboxes share", IN_HTTP(volume_command) },
	{ "key", "Create, list and revoke a server's API keys", IN_HTTP(key_command) },
};

static void print_overview(FILE *stream)
{
	fputs("Sandlot runs untrusted code in a sandbox that starts in milliseconds.\n\n"
	      "Usage: sandlot COMMAND [OPTIONS]\n\n",
	      stream);
	for (size_t i = 0; i < LENGTH(commands); i++)
		fprintf(stream, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
	for (size_t i = 0; i < LENGTH(http_rows); i++)
		fprintf(stream, "  %-8s %s\n", http_rows[i].name, http_rows[i].summary);
	fputs("\nTry `sandlot run -c 'print(6 * 7)'`. `sandlot COMMAND --help` says more.\n", stream);
}

/* Otherwise one of our own descriptors would take the place of a closed standard stream. */
static void occupy_standard_fds(void)
{
	for (int fd = 0; fd < 3; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
			_exit(EXIT_SANDLOT_FAILED);
}

static int perform(const struct command *command, int argc, char **argv, struct error *error)
{
	cleanup_with(options_clear) struct options options = { 0 };
	if (options_parse(&options, command->scope, argc - 1, argv + 1, error) < 0)
		return -1;
	if (option_value(&options, OPTION_HELP)) {
		puts(command->help);
		options_print_help(command->scope);
		return 0;
	}
	bool may_ask_model = option_value(&options, OPTION_MODEL_URL) &&
			     (command->scope == FOR_BATCH || option_value(&options, OPTION_AGENT_FALLBACK));
	if (may_ask_model && !task_executor)
		return exec_http(argv, error);
#ifndef SANDLOT_HTTP
	if (backends_need_http(&options))
		return exec_http(argv, error);
#endif
	if (!option_value(&options, OPTION_SANDBOX))
		return command->run(&options, error);
	int (*in_sandbox)(const struct options *, request_describer *, struct error *) =
		IN_HTTP(run_in_sandbox);
	return in_sandbox ? in_sandbox(&options, command->describe, error) : exec_http(argv, error);
}

static int dispatch(int argc, char **argv, struct error *error)
{
	static const char *const help_words[] = { "--help", "-h", "help", NULL };
	bool wants_help = argc > 1 && g_strv_contains(help_words, argv[1]);
	if (argc < 2 || (wants_help && argc == 2)) {
		print_overview(wants_help ? stdout : stderr);
		return wants_help ? 0 : EXIT_SANDLOT_FAILED;
	}
	if (wants_help)
		return dispatch(3, (char *[]){ argv[0], argv[2], "--help", NULL }, error);
	if (g_str_equal(argv[1], "--version")) {
		puts("sandlot " SANDLOT_VERSION);
		return 0;
	}
	for (size_t i = 0; i < LENGTH(commands); i++)
		if (g_str_equal(argv[1], commands[i]->name))
			return perform(commands[i], argc, argv, error);
	for (const struct http_row *row = http_rows; row < http_rows + LENGTH(http_rows); row++)
		if (g_str_equal(argv[1], row->name))
			return row->command ? perform(row->command, argc, argv, error)
					    : exec_http(argv, error);
	return fail(error, ERROR_INVALID, "unknown command \"%s\"; see `sandlot --help`", argv[1]);
}

int main(int argc, char **argv)
{
	occupy_standard_fds();
	signal(SIGPIPE, SIG_IGN);
	/* Were it inherited as ignored, the kernel would discard each child's status and free its pid. */
	signal(SIGCHLD, SIG_DFL);
#ifdef SANDLOT_HTTP
	if (argc == 2 && g_str_equal(argv[1], GATEWAY_ARGUMENT))
		gateway_main();
	if (argc > 2 && g_str_equal(argv[1], IMAGE_WORKER_ARGUMENT))
		return image_worker_main(argv + 2);
#endif
	struct error error;
	int status = dispatch(argc, argv, &error);
	if (status < 0)
		say("%s", error.message);
	return status < 0 ? EXIT_SANDLOT_FAILED : status;
}
