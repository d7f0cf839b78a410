/*
 * Listing and calling the tools. catalogue.c has their table, and the handlers are in tool_*.c. A handler
 * only translates between a call and the engine.
 */
#pragma once

#include "api/mcp/arguments.h"
#include "api/mcp/call.h"
#include "sandbox/processes/background.h"

/* Fills in the call's answer; or returns -1, and the error is the answer. */
typedef int tool_handler(struct tool_call *call, struct error *error);

enum tool_trait {
	READS_ONLY = 1 << 0,
	USES_NETWORK = 1 << 1,
	/* Where two tools do one thing, each is in a family of its own. Any other tool is in both. */
	SANDBOX_FAMILY_ONLY = 1 << 2,
	SHELL_FAMILY_ONLY = 1 << 3,
	NEEDS_MODEL = 1 << 4, /* listed only if the operator has configured one */
	GIVES_LONG_TEXT = 1 << 5,
	IS_FLUSHED = 1 << 6,         /* what it changes is on disk before it answers */
	IS_CHECKPOINT_TOOL = 1 << 7, /* not read-only, but leaves no work that a rollback could lose */
};

struct tool {
	const char *name;
	tool_handler *handle;
	const char *description; /* may hold the placeholders of describe.h */
	const struct argument *arguments;
	unsigned traits;
};

extern const struct tool catalogue[];
extern const unsigned catalogue_size;

/* NULL if there is no such tool, or the operator has not chosen it. */
const struct tool *tool_named(const struct mcp_server *server, const char *name);

json_t *tools_list(const struct mcp_server *server, uint64_t tenant);

/* Returns the result of `tools/call`. */
json_t *tool_execute(struct tool_call *call);

/* tool_runs.c */
tool_handler tool_run, tool_run_shell, tool_run_cell, tool_agent;

/* tool_jobs.c */
tool_handler tool_job_logs, tool_job_interrupt;
int call_start_job(struct tool_call *call, struct run_request *request, struct error *error);
/* Answers with the job's state and its latest output. */
int call_show_job(struct tool_call *call, struct background *job, struct error *error);

/* tool_files.c */
tool_handler tool_write_file, tool_read_file, tool_edit_file, tool_list_dir;

/* tool_serve.c */
tool_handler tool_serve, tool_stop_serve, tool_fetch_url;

/* tool_sandbox.c */
tool_handler tool_status, tool_contexts, tool_reset;

/* tool_checkpoints.c */
tool_handler tool_checkpoint, tool_rollback;
