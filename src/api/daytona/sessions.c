/* Daytona's sessions. A session is a persistent shell, and each of its commands is a background process. */
#include "api/daytona/daytona.h"
#include "base/clock.h"
#include "http/websocket.h"
#include "sandbox/contexts/contexts.h"
#include "sandbox/processes/follow.h"
#include "sandbox/processes/shell_commands.h"

#define RESERVED_SESSION "entrypoint"

enum {
	PAGE_BYTES = 256 << 10,
	MARKER_BYTES = 3
};

static const char *text_in(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}

static json_t *describe_command(struct background *process)
{
	const struct run_result *result = background_result(process);
	return json_pack("{ss sO so*}", "id", background_id(process), "command", shell_command_text(process),
			 "exitCode", result ? json_integer(daytona_exit_code(result)) : NULL);
}

static json_t *describe_session(const struct sandbox_use *use, const char *session)
{
	g_autoptr(GPtrArray) processes = shell_commands_list(use, session);
	json_t *commands = json_array();
	for (unsigned i = 0; i < processes->len; i++)
		json_array_append_new(commands, describe_command(processes->pdata[i]));
	return json_pack("{ss so}", "sessionId", session, "commands", commands);
}

/* Begins a use of the sandbox. Returns the path's {session}, or NULL if the sandbox has no such shell. */
static const char *use_sandbox_for_session(struct http_call *call, struct sandbox_use *use,
					   struct error *error)
{
	const char *session = http_param(call, "session");
	g_autoptr(json_t) shells =
		daytona_use_sandbox(call, use, error) < 0 ? NULL : contexts_list(use, KIND_SHELL, error);
	for (size_t i = 0; i < json_array_size(shells); i++)
		if (g_strcmp0(text_in(json_array_get(shells, i), "id"), session) == 0)
			return session;
	if (shells)
		error_set(error, ERROR_NOT_FOUND, "session not found: \"%.128s\"", session);
	return NULL;
}

int daytona_create_session(struct http_call *call, struct error *error)
{
	static const struct field fields[] = { { "sessionId", read_string }, { NULL } };
	g_autofree char *session = NULL;
	if (daytona_read_body(call, fields, (void *)&session, error) < 0 ||
	    daytona_require(session, "sessionId", error) < 0)
		return -1;
	if (g_str_equal(session, RESERVED_SESSION))
		return fail(error, ERROR_INVALID, "the session id \"" RESERVED_SESSION "\" is reserved");
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (daytona_use_sandbox(call, &use, error) < 0 || contexts_open_shell(&use, session, error) < 0)
		return -1;
	return http_reply(call, 201, NULL, NULL, 0);
}

int daytona_list_sessions(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	g_autoptr(json_t) shells =
		daytona_use_sandbox(call, &use, error) < 0 ? NULL : contexts_list(&use, KIND_SHELL, error);
	if (!shells)
		return -1;
	json_t *sessions = json_array();
	for (size_t i = 0; i < json_array_size(shells); i++)
		json_array_append_new(sessions,
				      describe_session(&use, text_in(json_array_get(shells, i), "id")));
	return http_reply_json(call, 200, sessions, error);
}

int daytona_get_session(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *session = use_sandbox_for_session(call, &use, error);
	return session ? http_reply_json(call, 200, describe_session(&use, session), error) : -1;
}

int daytona_delete_session(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *session = use_sandbox_for_session(call, &use, error);
	return session ? shell_delete_with_commands(&use, session, error) : -1;
}

static json_t *logs_of(struct background *process)
{
	cleanup_log_page struct log_page page = { 0 };
	background_read(process, 0, SIZE_MAX, &page, &(struct error){ 0 });
	g_autoptr(GString) both = g_string_new(NULL), out = g_string_new(NULL), err = g_string_new(NULL);
	log_page_mark_gap(&page, "\n");
	for (unsigned i = 0; page.chunks && i < page.chunks->len; i++) {
		const struct log_chunk *chunk = page.chunks->pdata[i];
		g_string_append_len(both, chunk->bytes->str, (gssize)chunk->bytes->len);
		g_string_append_len(chunk->stream == STREAM_STDOUT ? out : err, chunk->bytes->str,
				    (gssize)chunk->bytes->len);
	}
	return json_pack("{so so so}", "output", text_to_json(both->str, both->len), "stdout",
			 text_to_json(out->str, out->len), "stderr", text_to_json(err->str, err->len));
}

struct command_params {
	json_t *command;
	bool detached, quiet_input;
};

static struct background *start_command(struct http_call *call, const struct command_params *params,
					struct error *error)
{
	cleanup_request struct run_request request = { .door = DOOR_DAYTONA, .skip_file_list = true };
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (read_text(&(struct field){ "command" }, params->command, (void *)&request.command, error) < 0)
		return NULL;
	const char *session = use_sandbox_for_session(call, &use, error);
	if (!session)
		return NULL;
	request.shell = g_strdup(session);
	struct background_options options = { .keep_stdin = params->detached,
					      .echo_input = !params->quiet_input };
	return shell_command_start(&use, &request, options, error);
}

int daytona_session_execute(struct http_call *call, struct error *error)
{
	static const struct field fields[] = {
		{ "command", read_json, offsetof(struct command_params, command) },
		{ "runAsync", read_boolean, offsetof(struct command_params, detached) },
		{ "async", read_boolean, offsetof(struct command_params, detached) },
		{ "suppressInputEcho", read_boolean, offsetof(struct command_params, quiet_input) },
		{ NULL },
	};
	struct command_params params = { 0 };
	g_autoptr(background_t) process = daytona_read_body(call, fields, &params, error) < 0
						  ? NULL
						  : start_command(call, &params, error);
	json_decref(params.command);
	if (!process)
		return -1;
	if (params.detached)
		return http_reply_json(call, 202, json_pack("{ss}", "cmdId", background_id(process)), error);

	/* A client that stops waiting leaves the command running, and can still ask for its logs. */
	if (background_wait(process, BACKGROUND_END, http_hangup_fd(call), NO_DEADLINE, error) < 0)
		return -1;
	/* The SDKs drop `hint`, so an exit code would blame the command. */
	if (background_result(process)->outcome == OUTCOME_UNAVAILABLE)
		return fail(error, ERROR_UNAVAILABLE, "%s", background_result(process)->hint);
	json_t *reply = logs_of(process);
	json_object_set_new(reply, "hint", text_or_null(background_result(process)->hint));
	json_object_set_new(reply, "notice", text_or_null(background_result(process)->notice));
	json_object_set_new(reply, "cmdId", json_string(background_id(process)));
	json_object_set_new(reply, "exitCode", json_integer(daytona_exit_code(background_result(process))));
	return http_reply_json(call, 200, reply, error);
}

static struct background *find_command(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *session = use_sandbox_for_session(call, &use, error), *id = http_param(call, "command");
	struct background *process = session ? shell_command_find(&use, session, id) : NULL;
	if (session && !process)
		error_set(error, ERROR_NOT_FOUND,
			  "command not found: \"%.64s\"; a sandbox remembers its last %d", id,
			  BACKGROUND_MAX_PROCESSES);
	return process;
}

int daytona_get_command(struct http_call *call, struct error *error)
{
	g_autoptr(background_t) process = find_command(call, error);
	return process ? http_reply_json(call, 200, describe_command(process), error) : -1;
}

/* Each frame starts with a marker for its stream: three bytes of 1 for stdout, or of 2 for stderr. */
static int send_marked(void *socket, struct log_page *page, struct error *error)
{
	log_page_mark_gap(page, "\n");
	for (unsigned i = 0; page->chunks && i < page->chunks->len; i++) {
		const struct log_chunk *chunk = page->chunks->pdata[i];
		g_autoptr(GString) frame =
			g_string_new_len(chunk->stream == STREAM_STDOUT ? "\1\1\1" : "\2\2\2", MARKER_BYTES);
		g_string_append_len(frame, chunk->bytes->str, (gssize)chunk->bytes->len);
		if (websocket_send_binary(socket, frame->str, frame->len, error) < 0)
			return -1;
	}
	return 0;
}

/* The client's messages mean nothing, but receiving them answers its pings and notices its close. */
static int discard_input(void *socket, struct error *error)
{
	struct websocket_message unwanted;
	return websocket_receive(socket, &unwanted, -1, 0, error);
}

static int follow(struct websocket *socket, struct background *process, struct error *error)
{
	const struct follow_params params = {
		.page_bytes = PAGE_BYTES,
		.deadline_us = NO_DEADLINE,
		.client_fd = websocket_fd(socket),
		.send_page = send_marked,
		.read_input = discard_input,
		.user = socket,
	};
	return background_follow(process, &params, error);
}

int daytona_command_logs(struct http_call *call, struct error *error)
{
	g_autoptr(background_t) process = find_command(call, error);
	if (!process)
		return -1;
	if (!websocket_is_requested(call))
		return http_reply_json(call, 200, logs_of(process), error);

	cleanup_websocket struct websocket *socket = websocket_accept(call, NULL, PAGE_BYTES, error);
	if (!socket || follow(socket, process, error) < 0)
		return -1;
	websocket_close(socket, WEBSOCKET_NORMAL, NULL);
	return 0;
}

int daytona_command_input(struct http_call *call, struct error *error)
{
	static const struct field fields[] = { { "data", read_text }, { NULL } };
	g_autoptr(GBytes) data = NULL;
	if (daytona_read_body(call, fields, (void *)&data, error) < 0 ||
	    daytona_require(data, "data", error) < 0)
		return -1;
	g_autoptr(background_t) process = find_command(call, error);
	if (!process)
		return -1;
	g_autoptr(GString) line =
		g_string_new_len(g_bytes_get_data(data, NULL), (gssize)g_bytes_get_size(data));
	if (line->len == 0 || line->str[line->len - 1] != '\n')
		g_string_append_c(line, '\n');
	if (background_write(process, line->str, line->len, error) == 0)
		return 0;
	return background_result(process) ? daytona_reply_error(call, 410, "COMMAND_ALREADY_COMPLETED", error)
					  : -1;
}
