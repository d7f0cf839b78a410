/* /execute: one cell, as a stream of JSON lines. A client that hangs up interrupts it. */
#include <string.h>

#include "api/e2b/e2b.h"
#include "api/e2b/routes.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "sandbox/runs/runs.h"
#include "util/tokens.h"

/*
 * Clients expect each message to hold whole lines, as Jupyter's do, but print() writes its newline
 * separately. So an unfinished line is held back for a moment.
 */
enum {
	HOLD_MS = 100,
	HOLD_BYTES = 64 << 10,
};

struct execution {
	struct http_call *call;
	struct run_result result;
	bool begun, broken;
	int64_t keepalive_us;
	struct {
		GString *bytes;
		int64_t until_us;
	} held[2];
};

static void execution_clear(struct execution *execution)
{
	for (size_t i = 0; i < LENGTH(execution->held); i++)
		g_string_free(execution->held[i].bytes, TRUE);
	run_result_clear(&execution->result);
}

/* Takes over @line. It goes as ASCII, since Python's client also ends a line at U+2028. */
static int send_line(struct execution *execution, json_t *line)
{
	g_autoptr(json_t) owned = line;
	cleanup_free char *text = json_dumps(owned, JSON_COMPACT | JSON_ENSURE_ASCII);
	g_autofree char *whole = g_strconcat(text ? text : "{\"type\":\"keepalive\"}", "\n", NULL);
	struct error error;
	if (!execution->begun)
		execution->broken = http_stream_begin(execution->call, 200, "application/json",
						      HTTP_SIZE_UNKNOWN, &error) < 0;
	execution->begun = true;
	execution->broken =
		execution->broken || http_stream_write(execution->call, whole, strlen(whole), &error) < 0;
	execution->keepalive_us = deadline_after_ms(RELAY_QUIET_MS);
	return execution->broken ? -1 : 0;
}

static void send_held(struct execution *execution, enum stream stream, size_t size)
{
	GString *held = execution->held[stream].bytes;
	if (size == 0)
		return;
	send_line(execution,
		  json_pack("{ss so so}", "type", stream == STREAM_STDOUT ? "stdout" : "stderr", "text",
			    text_to_json(held->str, size), "timestamp", time_to_json(g_get_real_time())));
	g_string_erase(held, 0, (gssize)size);
	execution->held[stream].until_us = deadline_after_ms(HOLD_MS);
}

static void send_whole_characters(struct execution *execution)
{
	for (enum stream stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++) {
		const GString *held = execution->held[stream].bytes;
		send_held(execution, stream, text_whole_length(held->str, held->len));
	}
}

static int on_output(void *user, enum stream stream, const char *bytes, size_t size)
{
	struct execution *execution = user;
	GString *held = execution->held[stream].bytes;
	if (held->len == 0)
		execution->held[stream].until_us = deadline_after_ms(HOLD_MS);
	g_string_append_len(held, bytes, (gssize)size);
	const char *newline = memrchr(held->str, '\n', held->len);
	if (newline)
		send_held(execution, stream, (size_t)(newline + 1 - held->str));
	if (held->len > HOLD_BYTES || clock_now_us() > execution->held[stream].until_us)
		send_held(execution, stream, text_whole_length(held->str, held->len));
	return execution->broken ? -1 : 0;
}

/* The protocol has no place but stderr for Sandlot's own remarks. @notice may be NULL. */
static void hold_notice(struct execution *execution, const char *notice)
{
	if (notice)
		g_string_append_printf(execution->held[STREAM_STDERR].bytes, "sandlot: %s\n", notice);
}

static void on_event(void *user, json_t *event)
{
	json_t *line = e2b_result_line(event);
	if (!line)
		return;
	g_autofree char *notice = e2b_result_notice(event);
	hold_notice(user, notice);
	send_whole_characters(user);
	send_line(user, line);
}

/* The first keepalive also begins the reply, if the cell is still queued behind another. */
static int on_quiet(void *user)
{
	struct execution *execution = user;
	send_whole_characters(execution);
	if (clock_now_us() >= execution->keepalive_us)
		send_line(execution, json_pack("{ss}", "type", "keepalive"));
	return execution->broken ? -1 : 0;
}

static void on_start(void *user, pid_t pid G_GNUC_UNUSED)
{
	struct execution *execution = user;
	send_line(execution, json_pack("{ss sI}", "type", "number_of_executions", "execution_count",
				       (json_int_t)execution->result.cell));
}

static int send_ending(struct execution *execution)
{
	const struct run_result *result = &execution->result;
	bool lost_state = result->outcome == OUTCOME_OK && result->state != STATE_KEPT;
	hold_notice(execution, result->notice ?: (lost_state ? result->hint : NULL));
	for (enum stream stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++)
		send_held(execution, stream, execution->held[stream].bytes->len);
	json_t *failure = e2b_error_line(result);
	if (failure)
		send_line(execution, failure);
	return send_line(execution, json_pack("{ss}", "type", "end_of_execution"));
}

static int read_request(struct http_call *call, struct run_request *request, struct error *error)
{
	static const struct field fields[] = {
		{ "code", read_text, offsetof(struct run_request, code) },
		{ "context_id", read_string, offsetof(struct run_request, context) },
		{ "language", read_language, offsetof(struct run_request, language) },
		{ "env_vars", read_variables, offsetof(struct run_request, env) },
		{ NULL },
	};
	g_autoptr(json_t) body = http_body_json(call, REQUEST_MAX_BYTES, error);
	if (!body || e2b_read(body, fields, request, error) < 0)
		return -1;
	if (request->context && request->language)
		return fail(error, ERROR_INVALID, "give `context_id` or `language`, not both");
	g_autofree char *id = request->context;
	struct context_name name = id ? e2b_context_name(id)
				      : (struct context_name){ KIND_CONTEXT, DEFAULT_CONTEXT,
							       request->language ?: LANGUAGE_PYTHON };
	request->context = g_strdup(name.id);
	request->language = name.language;
	request->env = e2b_mark_environment(request->env, e2b_sandbox(call));
	return 0;
}

int e2b_execute(struct http_call *call, struct error *error)
{
	/* The run has no timeout: the client enforces its own, by hanging up. */
	cleanup_request struct run_request request = { .door = DOOR_E2B, .skip_file_list = true };
	if (read_request(call, &request, error) < 0)
		return -1;
	cleanup_with(execution_clear) struct execution execution = {
		call, RUN_RESULT_INIT, .held = { { g_string_new(NULL) }, { g_string_new(NULL) } }
	};
	struct run_io io = { RUN_IO_INIT,          .on_start = on_start, .on_output = on_output,
			     .on_event = on_event, .on_quiet = on_quiet, .quiet_ms = HOLD_MS,
			     .user = &execution };
	io.hangup_fd = http_hangup_fd(call);
	if (sandbox_run(e2b_sandbox(call), &request, &io, &execution.result, error) < 0) {
		if (!execution.begun)
			return -1;
		execution.result.outcome = OUTCOME_ERROR;
		result_set_error(&execution.result, "RequestError", error->message);
	}
	if (execution.result.outcome != OUTCOME_OK && e2b_sandbox_has_gone(call))
		return fail(error, ERROR_NOT_FOUND, "the sandbox has gone");
	return send_ending(&execution) < 0 ? fail(error, ERROR_CANCELLED, "the client has gone") : 0;
}
