/* The tools. catalogue.c has their table, and a handler only translates between a call and the engine. */
#pragma once

#include "api/mcp/answer.h"
#include "api/mcp/arguments.h"
#include "api/mcp/mcp.h"
#include "sandbox/processes/background.h"

enum {
	TOOL_OUTPUT_BYTES = 10000, /* shown of each stream */
};

struct tool_call {
	const struct mcp_server *server;
	struct mcp_session *session;
	uint64_t tenant;
	const struct tool *tool;
	json_t *arguments;  /* checked by the time a handler sees them */
	const char *origin; /* as the peer's */
	int cancel_fd;
	bool takes_links;
	void (*on_output)(void *user, const char *bytes, size_t size);
	void *user;

	/* For the handler: */
	struct sandbox_use use;
	struct answer answer;
	const char *printed; /* while a run is laid out: its stdout, before that was cut for the model */
	const char *notice; /* what the sandbox lost. It opens the text, unless the handler sets it to NULL */
};

/* Fills in the call's answer; or returns -1, and the error is the answer. */
typedef int tool_handler(struct tool_call *call, struct error *error);

enum tool_trait {
	READS_ONLY = 1 << 0,
	REACHES_OUT = 1 << 1,
	/* Where two tools do one thing, each is in a family of its own. Any other tool is in both. */
	SANDBOX_FAMILY_ONLY = 1 << 2,
	SHELL_FAMILY_ONLY = 1 << 3,
	NEEDS_MODEL = 1 << 4, /* listed only if the operator has configured one */
	GIVES_LONG_TEXT = 1 << 5,
	IS_FLUSHED = 1 << 6,  /* what it changes is on disk before it answers */
	KEEPS_FILES = 1 << 7, /* it adds nothing to the files, though it does more than read */
};

struct tool {
	const char *name;
	tool_handler *handle;
	const char *description; /* with the placeholders of describe.h */
	const struct argument *arguments;
	unsigned traits;
};

extern const struct tool catalogue[];
extern const unsigned catalogue_size;

/* NULL unless the operator has chosen it. */
const struct tool *tool_named(const struct mcp_server *server, const char *name);

json_t *tools_list(const struct mcp_server *server, uint64_t tenant);

/* Returns the result of `tools/call`. */
json_t *tool_perform(struct tool_call *call);

/* Begins a visit to the sandbox that @name stands for; with NULL, to the default one. */
int mcp_use_sandbox(const struct mcp_server *server, uint64_t tenant, const char *name,
		    struct sandbox_use *use, struct error *error);

/* 0 while no port is to be published on the host. */
uint32_t mcp_slot_base(const struct mcp_server *server);

/* Ends the call's visit and begins another, to a sandbox that may have been rebuilt meanwhile. */
int call_revisit(struct tool_call *call, struct error *error);

/* NULL if it was not given. */
static inline const char *call_string(const struct tool_call *call, const char *name)
{
	return json_string_value(json_object_get(call->arguments, name));
}

static inline double call_number(const struct tool_call *call, const char *name, double otherwise)
{
	json_t *value = json_object_get(call->arguments, name);
	return value ? json_number_value(value) : otherwise;
}

static inline bool call_flag(const struct tool_call *call, const char *name)
{
	return json_is_true(json_object_get(call->arguments, name));
}

/* Reads those arguments that are fields of a run request. */
int call_read_request(const struct tool_call *call, struct run_request *request, struct error *error);

/* "" for a field that is no string. */
static inline const char *field_text(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name)) ?: "";
}

static inline long long field_number(const json_t *object, const char *name)
{
	return json_integer_value(json_object_get(object, name));
}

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
