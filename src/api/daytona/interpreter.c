/* The code interpreter: contexts, and a WebSocket for each cell, whose closing code tells how it went. */
#include "api/daytona/daytona.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "http/websocket.h"
#include "sandbox/contexts/contexts.h"
#include "sandbox/runs/runs.h"

#define AT(member) offsetof(struct run_request, member)

enum {
	CLOSE_TIMED_OUT = 4008,
	REQUEST_TIMEOUT_MS = 60000,
};

static const struct field cell_fields[] = {
	{ "code", read_text, AT(code) },
	{ "contextId", read_string, AT(context) },
	{ "envs", read_variables, AT(env) },
	{ "timeout", read_seconds, AT(timeout_ms), 0, DAYTONA_MAX_TIMEOUT_S },
	{ NULL },
};

struct cell_client {
	struct websocket *socket;
	GString *held[2]; /* by stream: the start of a character */
};

static int send_text(struct websocket *socket, const char *type, const char *text, size_t size)
{
	if (size == 0)
		return 0;
	return websocket_send_json(socket,
				   json_pack("{ss so}", "type", type, "text", text_to_json(text, size)),
				   &(struct error){ 0 });
}

static int send_held(struct cell_client *client, enum stream stream, size_t size)
{
	GString *held = client->held[stream];
	int status =
		send_text(client->socket, stream == STREAM_STDOUT ? "stdout" : "stderr", held->str, size);
	g_string_erase(held, 0, (gssize)size);
	return status;
}

/* Clients ping, and disconnect unless they are answered. Receiving sends the answers. */
static int answer_pings(void *user)
{
	struct cell_client *client = user;
	struct websocket_message unwanted;
	return MIN(websocket_receive(client->socket, &unwanted, -1, 0, &(struct error){ 0 }), 0);
}

static int on_output(void *user, enum stream stream, const char *bytes, size_t size)
{
	struct cell_client *client = user;
	const GString *held = g_string_append_len(client->held[stream], bytes, (gssize)size);
	return send_held(client, stream, text_whole_length(held->str, held->len)) < 0 ? -1
										      : answer_pings(user);
}

static json_t *error_frame(const struct run_result *result)
{
	json_t *frame =
		json_pack("{ss ss so ss}", "type", "error", "name",
			  result->outcome == OUTCOME_MEMORY ? "MemoryError" : "InterpreterError", "value",
			  text_or_null(result->hint ?: "the cell was cancelled"), "traceback", "");
	for (const char *const *name = (const char *const[]){ "name", "value", "traceback", NULL }; *name;
	     name++)
		if (json_is_string(json_object_get(result->error, *name)))
			json_object_set(frame, *name, json_object_get(result->error, *name));
	return frame;
}

/* The protocol has no place but stderr for Sandlot's own notices. @notice may be NULL. */
static void send_notice(struct websocket *socket, const char *notice)
{
	g_autofree char *line = notice ? g_strconcat("sandlot: ", notice, "\n", NULL) : NULL;
	if (line)
		send_text(socket, "stderr", line, strlen(line));
}

static void send_outcome_and_close(struct websocket *socket, const struct run_result *result)
{
	send_notice(socket, result->notice);
	if (result->outcome == OUTCOME_TIMEOUT || result->outcome == OUTCOME_UNAVAILABLE) {
		websocket_close(socket,
				result->outcome == OUTCOME_TIMEOUT ? CLOSE_TIMED_OUT
								   : WEBSOCKET_INTERNAL_ERROR,
				result->hint);
		return;
	}
	/* To Daytona, SystemExit is a success. */
	bool exited = result->outcome == OUTCOME_ERROR && !result->error && result->state == STATE_KEPT;
	bool failed = result->outcome != OUTCOME_OK && !exited;
	if (result->state != STATE_KEPT && (!failed || result->error))
		send_notice(socket, result->hint);
	if (failed)
		websocket_send_json(socket, error_frame(result), &(struct error){ 0 });
	send_text(socket, "control", "completed", strlen("completed"));
	websocket_close(socket, WEBSOCKET_NORMAL, NULL);
}

static int read_cell(struct http_call *call, struct websocket *socket, struct run_request *request,
		     struct error *error)
{
	struct websocket_message message;
	int received = websocket_receive(socket, &message, -1, deadline_after_ms(REQUEST_TIMEOUT_MS), error);
	if (received <= 0)
		return received < 0 ? -1 : fail(error, ERROR_INVALID, "no request came");
	g_autoptr(json_t) body = http_parse_json(call, message.data, message.size, error);
	if (!body || fields_read(body, &(struct field_set){ cell_fields, request }, 1, error) < 0)
		return -1;
	if (!request->context || g_str_equal(request->context, DEFAULT_CONTEXT)) {
		g_free(request->context);
		request->context = g_strdup(DEFAULT_CONTEXT);
		request->language = LANGUAGE_PYTHON;
	}
	request->skip_file_list = true;
	return daytona_require(request->code, "code", error);
}

int daytona_interpret(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = daytona_sandbox(call, error);
	cleanup_websocket struct websocket *socket =
		sandbox ? websocket_accept(call, NULL, REQUEST_MAX_BYTES, error) : NULL;
	if (!socket)
		return -1;

	g_autoptr(GString) out = g_string_new(NULL), err = g_string_new(NULL);
	struct cell_client client = { socket, { out, err } };
	struct run_io io = { RUN_IO_INIT, .on_output = on_output, .on_quiet = answer_pings, .user = &client };
	io.hangup_fd = http_hangup_fd(call);
	cleanup_request struct run_request request = RUN_REQUEST_INIT;
	request.door = DOOR_DAYTONA;
	cleanup_result struct run_result result = RUN_RESULT_INIT;
	if (read_cell(call, socket, &request, error) < 0 ||
	    sandbox_run(sandbox, &request, &io, &result, error) < 0) {
		websocket_close(socket, WEBSOCKET_POLICY_VIOLATION, error->message);
		return 0;
	}
	send_held(&client, STREAM_STDOUT, out->len);
	send_held(&client, STREAM_STDERR, err->len);
	send_outcome_and_close(socket, &result);
	return 0;
}

static json_t *describe_context(const json_t *context)
{
	return json_pack("{sO sO sO sO sb}", "id", json_object_get(context, "id"), "cwd",
			 json_object_get(context, "cwd"), "language", json_object_get(context, "language"),
			 "createdAt", json_object_get(context, "created_at"), "active", true);
}

int daytona_create_context(struct http_call *call, struct error *error)
{
	static const struct field fields[] = { { "cwd", read_string, AT(cwd) },
					       { "language", read_language, AT(language) },
					       { NULL } };
	cleanup_request struct run_request request = { .language = LANGUAGE_PYTHON };
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (daytona_read_body(call, fields, &request, error) < 0 ||
	    daytona_use_sandbox(call, &use, error) < 0)
		return -1;
	g_autoptr(json_t) context = contexts_create(&use, request.language, request.cwd, error);
	return context ? http_reply_json(call, 200, describe_context(context), error) : -1;
}

int daytona_list_contexts(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	g_autoptr(json_t) all =
		daytona_use_sandbox(call, &use, error) < 0 ? NULL : contexts_list(&use, KIND_CONTEXT, error);
	if (!all)
		return -1;
	json_t *contexts = json_array();
	size_t index;
	json_t *context;
	json_array_foreach(all, index, context)
		if (g_strcmp0(json_string_value(json_object_get(context, "id")), DEFAULT_CONTEXT) != 0)
			json_array_append_new(contexts, describe_context(context));
	return http_reply_json(call, 200, json_pack("{so}", "contexts", contexts), error);
}

int daytona_delete_context(struct http_call *call, struct error *error)
{
	struct context_name name = { KIND_CONTEXT, http_param(call, "context") };
	if (g_str_equal(name.id, DEFAULT_CONTEXT))
		return fail(error, ERROR_INVALID, "the default context cannot be deleted");
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (daytona_use_sandbox(call, &use, error) < 0 || contexts_delete(&use, &name, error) < 0)
		return -1;
	return http_reply_json(call, 200, json_pack("{ss}", "message", "the context is deleted"), error);
}
