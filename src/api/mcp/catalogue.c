/*
 * The table of tools. A model reads every word here, in every conversation. A description must not name
 * another tool, which the operator may have hidden.
 */
#include "api/mcp/tools.h"

/* clang-format off */
#define ARGUMENTS(...) (const struct argument[]){ __VA_ARGS__ __VA_OPT__(,) \
	{ "sandbox", ARGUMENT_STRING, "Id or name, if not the default", HTTP_ONLY }, { NULL } }

#define ARGV_ENV_CWD \
	{ "argv", ARGUMENT_STRINGS }, \
	{ "env", ARGUMENT_VARIABLES }, \
	{ "cwd", ARGUMENT_STRING }

#define EXPECT { "expect", ARGUMENT_STRINGS, "Files that must then exist and not be empty" }
#define RUN \
	{ "timeout", ARGUMENT_SECONDS, "Seconds; 0 for none. The client may give up after 60, so use background for longer" }, \
	ARGV_ENV_CWD, \
	{ "stdin", ARGUMENT_TEXT }, \
	EXPECT, \
	{ "background", ARGUMENT_BOOLEAN, "Return a job id at once; no default timeout" }

#define CODE { "code", ARGUMENT_TEXT, NULL, REQUIRED }, { "language", ARGUMENT_STRING }
#define INSTALL { "install_missing", ARGUMENT_BOOLEAN, "If an import is missing, install it and run once more" }
#define FALLBACK { "agent_fallback", ARGUMENT_BOOLEAN, "If it fails, have the operator's model do its work" }
#define COMMAND \
	{ "command", ARGUMENT_TEXT, NULL, REQUIRED }, \
	{ "shell", ARGUMENT_STRING, "Any name: a shell that keeps cd and exports between calls" }
#define PATH { "path", ARGUMENT_STRING, NULL, REQUIRED, "file_path" }
#define JOB { "job_id", ARGUMENT_STRING, NULL, REQUIRED }
#define FOLDER { "path", ARGUMENT_STRING }, { "depth", ARGUMENT_COUNT, "Levels; default 1" }

const struct tool catalogue[] = {
	{ "run_code", tool_run,
	  "Run a program in a fresh process in {workdir}: files and installed packages stay, variables do not. "
	  "Languages: {languages}. Default timeout: {timeout}. Charts and new image files come back as images. "
	  "Check the Verification line. {network}",
	  ARGUMENTS(CODE, RUN, INSTALL, FALLBACK), USES_NETWORK },
	{ "execute_code_sandbox", tool_run_cell,
	  "Run code as a notebook cell: variables and imports stay between calls, and the last expression's value is "
	  "returned. Languages: {cell_languages}. Default timeout: {timeout}. Print ARTIFACT_PATH:/a/file to return "
	  "that file.",
	  ARGUMENTS(CODE, { "context", ARGUMENT_STRING, "Id, if not the default context" }, RUN, INSTALL, FALLBACK), USES_NETWORK },
	{ "sandbox_exec", tool_run,
	  "Run a bash command in the sandbox, in {workdir}. Default timeout: {timeout}. {network}",
	  ARGUMENTS(COMMAND, RUN, FALLBACK), USES_NETWORK | SANDBOX_FAMILY_ONLY },
	{ "run_shell", tool_run_shell,
	  "Run a bash script, heredocs and all, in the sandbox, in {workdir}. Default timeout: {timeout}. {network}",
	  ARGUMENTS(COMMAND, RUN, FALLBACK), USES_NETWORK | SHELL_FAMILY_ONLY },
	{ "shell_agent", tool_agent,
	  "Give a task, in words, to a helper model that writes and runs Python and bash in the sandbox until it is "
	  "done. It succeeds only if its last step ran cleanly. A long task goes on as a background job.",
	  ARGUMENTS({ "task", ARGUMENT_TEXT, NULL, REQUIRED }, { "timeout", ARGUMENT_SECONDS, "Seconds in all; default 300" },
		    EXPECT, { "cwd", ARGUMENT_STRING }, { "max_steps", ARGUMENT_COUNT, "Default 10" },
		    { "background", ARGUMENT_BOOLEAN, "Return a job id at once" }), USES_NETWORK | NEEDS_MODEL },

	{ "write_file", tool_write_file,
	  "Create or replace a file in the sandbox, making its folders. Relative paths start at {workdir}.",
	  ARGUMENTS(PATH, { "content", ARGUMENT_TEXT, NULL, REQUIRED }), IS_FLUSHED },
	{ "read_file", tool_read_file,
	  "Read a file in the sandbox: text 64 KiB at a time, an image as an image, anything else as a link.",
	  ARGUMENTS(PATH, { "offset", ARGUMENT_COUNT, "Bytes to skip" }, { "limit", ARGUMENT_COUNT, "Bytes to read" },
		    { "filetype", ARGUMENT_STRING, NULL, UNLISTED }), READS_ONLY | GIVES_LONG_TEXT },
	{ "edit_file", tool_edit_file,
	  "Replace exact text in a file. It must occur once, unless replace_all is set.",
	  ARGUMENTS(PATH, { "old_string", ARGUMENT_TEXT, NULL, REQUIRED, "old_text" },
		    { "new_string", ARGUMENT_TEXT, NULL, REQUIRED, "new_text" }, { "replace_all", ARGUMENT_BOOLEAN }), IS_FLUSHED },
	{ "workspace_ls", tool_list_dir, "List a folder of the workspace, like ls -lA.",
	  ARGUMENTS(FOLDER), READS_ONLY | SANDBOX_FAMILY_ONLY },
	{ "list_dir", tool_list_dir, "List a folder in the sandbox, like ls -lA; by default {workdir}.",
	  ARGUMENTS(FOLDER), READS_ONLY | SHELL_FAMILY_ONLY },

	{ "serve", tool_serve,
	  "Start a web server from code or a command, and keep it running. It must listen on $PORT. {ports} "
	  "Returns once it answers.",
	  ARGUMENTS({ "code", ARGUMENT_TEXT }, { "language", ARGUMENT_STRING }, { "command", ARGUMENT_TEXT },
		    { "port", ARGUMENT_COUNT, "Index 0-4, or 47200-47204; default: the first free" },
		    { "timeout", ARGUMENT_SECONDS, "Seconds to wait for the port" }, ARGV_ENV_CWD), USES_NETWORK },
	{ "stop_serve", tool_stop_serve, "Stop this sandbox's servers, or only the one on a port. Files stay.",
	  ARGUMENTS({ "slot_id", ARGUMENT_COUNT }, { "port", ARGUMENT_COUNT }) },
	{ "fetch_url", tool_fetch_url,
	  "GET a URL and return its text, up to 50 KiB. Reaches this sandbox's servers, by Host URL or localhost:PORT, "
	  "and what its network allows. {network}",
	  ARGUMENTS({ "url", ARGUMENT_STRING, NULL, REQUIRED }), READS_ONLY | USES_NETWORK | GIVES_LONG_TEXT },

	{ "job_logs", tool_job_logs, "Show a background job's state and latest output.",
	  ARGUMENTS(JOB, { "offset", ARGUMENT_COUNT, "Read on from this byte instead" },
		    { "wait", ARGUMENT_SECONDS, "Seconds to wait for it to end. The client may give up after 60" }), READS_ONLY },
	{ "job_interrupt", tool_job_interrupt,
	  "Stop a background job: Ctrl-C, then a kill of it and its children if it goes on.", ARGUMENTS(JOB) },
	{ "contexts", tool_contexts, "Manage interpreter contexts, each with its own variables.",
	  ARGUMENTS({ "action", ARGUMENT_STRING, "list (default), create, interrupt, restart or delete" },
		    { "context", ARGUMENT_STRING, "The id that create gave" }, { "language", ARGUMENT_STRING }, { "cwd", ARGUMENT_STRING }) },
	{ "sandbox_status", tool_status, "Show the sandbox's limits, network, images, servers, jobs and contexts.",
	  ARGUMENTS(), READS_ONLY },
	{ "checkpoint", tool_checkpoint,
	  "Save the sandbox's files and installed packages, to go back to. It holds files, not memory: no variables or "
	  "processes. It cannot save a real folder of the user's, or a volume.",
	  ARGUMENTS({ "name", ARGUMENT_STRING, "Default: a number" },
		    { "own_files_only", ARGUMENT_BOOLEAN, "Go ahead although such a folder is left out" }), IS_FLUSHED | IS_CHECKPOINT_TOOL },
	{ "rollback", tool_rollback,
	  "Put the sandbox's files back as they were at a checkpoint. Later changes, variables and jobs are lost.",
	  ARGUMENTS({ "name", ARGUMENT_STRING, "Default: the latest", OPTIONAL, "checkpoint" }), IS_FLUSHED | IS_CHECKPOINT_TOOL },
	{ "reset_sandbox", tool_reset,
	  "End every process, server, job and context. Files and installed packages stay.", ARGUMENTS() },
};
/* clang-format on */

const unsigned catalogue_size = G_N_ELEMENTS(catalogue);
_Static_assert(G_N_ELEMENTS(catalogue) <= 32, "a server's tools are a 32-bit mask");
