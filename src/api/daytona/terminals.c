/* A PTY session is an interactive shell on a terminal, in the background, which WebSockets join and leave. */
#include "api/daytona/daytona.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "http/websocket.h"
#include "sandbox/processes/follow.h"

#define EXIT_PROTOCOL "X-Daytona-Pty-Exit-Control"
#define ENVS_PROTOCOL "X-Daytona-Pty-Envs~"
#define NOTE_ID "daytona_terminal"

enum {
	PAGE_BYTES = 64 << 10,
	INPUT_BYTES = 16 << 20,
	MAX_SIDE = 1000,
};

struct terminal_params {
	struct run_request request;
	char *id;
	uint32_t columns, rows;
};

static const struct field terminal_fields[] = {
	{ "id", read_string, offsetof(struct terminal_params, id) },
	{ "cwd", read_string, offsetof(struct terminal_params, request.cwd) },
	{ "envs", read_variables, offsetof(struct terminal_params, request.env) },
	{ "cols", read_count, offsetof(struct terminal_params, columns), 1, MAX_SIDE },
	{ "rows", read_count, offsetof(struct terminal_params, rows), 1, MAX_SIDE },
	{ "lazyStart", daytona_ignore_field },
	{ NULL },
};

static void terminal_params_clear(struct terminal_params *params)
{
	run_request_clear(&params->request);
	g_free(params->id);
}

static const char *terminal_id_of(struct background *process)
{
	return background_result(process)
		       ? NULL
		       : json_string_value(json_object_get(background_note(process), NOTE_ID));
}

static struct background *find_terminal(const struct sandbox_use *use, const char *id, struct error *error)
{
	g_autoptr(GPtrArray) processes = background_list(use);
	for (unsigned i = 0; i < processes->len; i++)
		if (g_strcmp0(terminal_id_of(processes->pdata[i]), id) == 0)
			return background_ref(processes->pdata[i]);
	error_set(error, ERROR_NOT_FOUND, "PTY session not found: \"%.128s\"", id);
	return NULL;
}

static struct background *find_path_terminal(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	return daytona_use_sandbox(call, &use, error) < 0
		       ? NULL
		       : find_terminal(&use, http_param(call, "terminal"), error);
}

static struct background *start_terminal(struct http_call *call, struct terminal_params *params,
					 struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (daytona_require(params->id, "id", error) < 0 || daytona_use_sandbox(call, &use, error) < 0)
		return NULL;
	g_autoptr(background_t) existing = find_terminal(&use, params->id, error);
	if (existing) {
		error_set(error, ERROR_CONFLICT, "PTY session \"%.128s\" already exists", params->id);
		return NULL;
	}

	struct run_request *request = &params->request;
	request->program = request->skip_file_list = true;
	request->argv = g_strdupv((char *[]){ "bash", "-i", NULL });
	g_autofree char *cwd = box_resolve_path(&use.view, request->cwd);
	g_autoptr(json_t) note = json_pack("{ss so so}", NOTE_ID, params->id, "cwd", text_or_null(cwd),
					   "envs", environment_to_json(request->env));
	struct background_options options = { .on_terminal = true,
					      .terminal_size = { params->rows, params->columns },
					      .name = params->id,
					      .note = note };
	return background_start(&use, request, &options, error);
}

static json_t *describe_terminal(struct background *process)
{
	const json_t *note = background_note(process);
	g_autoptr(json_t) facts = background_to_json(process, false);
	struct winsize size = background_terminal_size(process);
	return json_pack("{sO sO sO sO si si sb sb}", "id", json_object_get(note, NOTE_ID), "cwd",
			 json_object_get(note, "cwd"), "envs", json_object_get(note, "envs"), "createdAt",
			 json_object_get(facts, "created_at"), "cols", size.ws_col, "rows", size.ws_row,
			 "active", !background_result(process), "lazyStart", false);
}

struct follower {
	struct websocket *socket;
	struct background *process;
};

static int send_page(void *user, struct log_page *page, struct error *error)
{
	const struct follower *follower = user;
	log_page_mark_gap(page, "\r\n");
	for (unsigned i = 0; i < page->chunks->len; i++) {
		const GString *bytes = ((const struct log_chunk *)page->chunks->pdata[i])->bytes;
		if (websocket_send_binary(follower->socket, bytes->str, bytes->len, error) < 0)
			return -1;
	}
	return 0;
}

static int forward_input(void *user, struct error *error)
{
	const struct follower *follower = user;
	struct websocket_message typed;
	int received = websocket_receive(follower->socket, &typed, -1, 0, error);
	if (received <= 0)
		return received;
	/* Typing at a shell that has just ended is no failure: its last output is still to be sent. */
	if (background_write(follower->process, typed.data, typed.size, error) < 0 &&
	    !background_result(follower->process))
		return -1;
	return 1;
}

static int follow(struct websocket *socket, struct background *process, uint64_t offset, struct error *error)
{
	struct follower follower = { socket, process };
	const struct follow_params params = {
		.offset = offset,
		.page_bytes = PAGE_BYTES,
		.deadline_us = NO_DEADLINE,
		.client_fd = websocket_fd(socket),
		.send_page = send_page,
		.read_input = forward_input,
		.user = &follower,
	};
	return background_follow(process, &params, error);
}

/*
 * Connects a WebSocket to the terminal until either ends. @process is NULL after a failure, which the SDKs
 * can show only if it comes over the socket.
 */
static int serve_socket(struct http_call *call, struct background *process, uint64_t offset,
			struct error *error)
{
	json_t *greeting =
		json_pack("{ss ss so*}", "type", "control", "status", process ? "connected" : "error",
			  "error", process ? NULL : text_or_null(error->message));
	cleanup_websocket struct websocket *socket =
		websocket_accept(call, EXIT_PROTOCOL, INPUT_BYTES, error);
	if (!socket) {
		json_decref(greeting);
		return -1;
	}
	http_await_last_reply(call);
	if (websocket_send_json(socket, greeting, error) < 0 || !process ||
	    follow(socket, process, offset, error) < 0) {
		websocket_close(socket, WEBSOCKET_INTERNAL_ERROR, error->message);
		return 0;
	}

	const struct run_result *result = background_result(process);
	int code = daytona_exit_code(result);
	const char *our_fault = result->outcome == OUTCOME_UNAVAILABLE ? result->hint : NULL;
	g_autofree char *reason = g_strdup_printf("{\"exitCode\":%d}", code);
	websocket_send_json(socket,
			    json_pack("{ss ss si so*}", "type", "control", "status", "exited", "exitCode",
				      code, "exitReason", our_fault ? text_or_null(our_fault) : NULL),
			    error);
	websocket_close(socket, code == 0 ? WEBSOCKET_NORMAL : WEBSOCKET_INTERNAL_ERROR, reason);
	return 0;
}

/*
 * The variables come as JSON in unpadded base64url, in a subprotocol's name, since a browser can set no other
 * header on a WebSocket.
 */
static json_t *offered_envs(const struct http_call *call)
{
	g_auto(GStrv) protocols = websocket_offered_protocols(call);
	for (char **protocol = protocols; *protocol; protocol++) {
		if (!g_str_has_prefix(*protocol, ENVS_PROTOCOL))
			continue;
		g_autofree char *encoded = g_strconcat(*protocol + strlen(ENVS_PROTOCOL), "===", NULL);
		encoded[(strlen(encoded) / 4) * 4] = '\0';
		size_t size = 0;
		g_autofree guchar *text =
			g_base64_decode(g_strdelimit(g_strdelimit(encoded, "-", '+'), "_", '/'), &size);
		return json_loadb((const char *)text, size, 0, NULL) ?: json_false();
	}
	return NULL;
}

int daytona_open_terminal(struct http_call *call, struct error *error)
{
	if (!websocket_is_requested(call))
		return fail(error, ERROR_INVALID, "this route takes a WebSocket");
	int64_t columns = 80, rows = 24;
	if (daytona_parse_number(http_query(call, "cols"), "cols", 1, MAX_SIDE, &columns, error) < 0 ||
	    daytona_parse_number(http_query(call, "rows"), "rows", 1, MAX_SIDE, &rows, error) < 0)
		return serve_socket(call, NULL, 0, error);
	g_autoptr(json_t) given =
		json_pack("{so so so*}", "id", text_or_null(http_query(call, "id")), "cwd",
			  text_or_null(http_query(call, "cwd")), "envs", offered_envs(call));
	cleanup_with(terminal_params_clear) struct terminal_params params = { .columns = columns,
									      .rows = rows };
	g_autoptr(background_t) process =
		fields_read(given, &(struct field_set){ terminal_fields, &params }, 1, error) < 0
			? NULL
			: start_terminal(call, &params, error);
	return serve_socket(call, process, 0, error);
}

int daytona_join_terminal(struct http_call *call, struct error *error)
{
	g_autoptr(background_t) process = find_path_terminal(call, error);
	return serve_socket(call, process, process ? background_end_offset(process) : 0, error);
}

int daytona_create_terminal(struct http_call *call, struct error *error)
{
	cleanup_with(terminal_params_clear) struct terminal_params params = { 0 };
	g_autoptr(background_t) process = daytona_read_body(call, terminal_fields, &params, error) < 0
						  ? NULL
						  : start_terminal(call, &params, error);
	return process ? http_reply_json(call, 201, json_pack("{ss}", "sessionId", params.id), error) : -1;
}

int daytona_list_terminals(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (daytona_use_sandbox(call, &use, error) < 0)
		return -1;
	g_autoptr(GPtrArray) processes = background_list(&use);
	json_t *sessions = json_array();
	for (unsigned i = 0; i < processes->len; i++)
		if (terminal_id_of(processes->pdata[i]))
			json_array_append_new(sessions, describe_terminal(processes->pdata[i]));
	return http_reply_json(call, 200, json_pack("{so}", "sessions", sessions), error);
}

int daytona_get_terminal(struct http_call *call, struct error *error)
{
	g_autoptr(background_t) process = find_path_terminal(call, error);
	return process ? http_reply_json(call, 200, describe_terminal(process), error) : -1;
}

int daytona_resize_terminal(struct http_call *call, struct error *error)
{
	cleanup_with(terminal_params_clear) struct terminal_params params = { 0 };
	if (daytona_read_body(call, terminal_fields, &params, error) < 0)
		return -1;
	if (!params.rows || !params.columns)
		return fail(error, ERROR_INVALID, "`cols` and `rows` are required");
	g_autoptr(background_t) process = find_path_terminal(call, error);
	if (!process ||
	    background_resize(process, (struct winsize){ params.rows, params.columns }, error) < 0)
		return -1;
	return http_reply_json(call, 200, describe_terminal(process), error);
}

int daytona_kill_terminal(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	g_autoptr(background_t) process = daytona_use_sandbox(call, &use, error) < 0
						  ? NULL
						  : find_terminal(&use, http_param(call, "terminal"), error);
	if (!process)
		return -1;
	background_remove(&use, process);
	return http_reply_json(call, 200, json_pack("{ss}", "message", "the PTY session is deleted"), error);
}
