/* One call of a tool, as its handler sees it: the arguments, the sandbox, and the answer being built. */
#pragma once

#include "api/mcp/answer.h"
#include "api/mcp/mcp.h"
#include "engine/model/request.h"

enum {
	TOOL_OUTPUT_BYTES = 10000, /* shown of each stream */
};

struct tool_call {
	const struct mcp_server *server;
	struct mcp_session *session;
	uint64_t tenant;
	const struct tool *tool;
	json_t *arguments;  /* checked by the time a handler sees them */
	const char *origin; /* as in struct mcp_peer */
	int cancel_fd;
	bool accepts_links;
	void (*on_output)(void *user, const char *bytes, size_t size);
	void *user;

	/* For the handler: */
	struct sandbox_use use;
	struct answer answer;
	const char *full_stdout; /* for a layout: the run's stdout before it was shortened */
	const char *notice; /* what the sandbox lost, or NULL. Opens the text unless a handler takes it */
};

/* Ends the call's use of its sandbox and begins a new one, since the sandbox may have been rebuilt. */
int call_renew_use(struct tool_call *call, struct error *error);

/* NULL if the argument was not given. */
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

/* "" if the field is missing or not a string. */
static inline const char *field_text(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name)) ?: "";
}

static inline long long field_number(const json_t *object, const char *name)
{
	return json_integer_value(json_object_get(object, name));
}
