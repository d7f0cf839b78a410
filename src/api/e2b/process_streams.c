/* Starting a process, and following one: its output and its end as a stream of events. */
#include <inttypes.h>
#include <string.h>

#include "api/e2b/routes.h"
#include "api/e2b/rpc.h"
#include "base/clock.h"
#include "sandbox/processes/follow.h"

enum {
	PAGE_BYTES = 128 << 10
};

/* Takes over @value. */
static json_t *process_event(const char *kind, json_t *value)
{
	return json_pack("{s{so}}", "event", kind, value);
}

static int send_data(struct http_call *call, struct background *process, enum stream stream,
		     const char *bytes, size_t size, struct error *error)
{
	const char *name = stream == STREAM_STDOUT ? "stdout" : "stderr";
	if (json_is_true(json_object_get(background_note(process), "terminal")))
		name = "pty";
	g_autofree char *encoded = g_base64_encode((const guchar *)bytes, size);
	return rpc_send(call, process_event("data", json_pack("{so}", name, json_string_nocheck(encoded))),
			error);
}

/* The protocol has no place but stderr for Sandlot's own notices. */
static int send_notice(struct http_call *call, struct background *process, const char *notice,
		       struct error *error)
{
	g_autofree char *line = g_strconcat("sandlot: ", notice, "\n", NULL);
	return send_data(call, process, STREAM_STDERR, line, strlen(line), error);
}

struct follower {
	struct http_call *call;
	struct background *process;
};

static int send_page(void *user, struct log_page *page, struct error *error)
{
	const struct follower *follower = user;
	struct http_call *call = follower->call;
	struct background *process = follower->process;
	if (page->dropped_bytes) {
		g_autofree char *notice = g_strdup_printf(
			"%" PRIu64 " bytes of output came faster than they were read, and are left out.",
			page->dropped_bytes);
		if (send_notice(call, process, notice, error) < 0)
			return -1;
	}
	for (unsigned i = 0; i < page->chunks->len; i++) {
		const struct log_chunk *chunk = page->chunks->pdata[i];
		if (send_data(call, process, chunk->stream, chunk->bytes->str, chunk->bytes->len, error) < 0)
			return -1;
	}
	return 0;
}

static int send_keepalive(void *user, struct error *error)
{
	const struct follower *follower = user;
	return rpc_send(follower->call, process_event("keepalive", json_object()), error);
}

/* In the words of Go's os/exec, which callers match. */
static json_t *end_to_json(const struct run_result *result)
{
	g_autofree char *signal =
		g_ascii_strdown(result->signal ? g_strsignal(result->signal) : "killed", -1);
	bool exited = result->exit_code >= 0;
	g_autofree char *status = exited ? g_strdup_printf("exit status %d", result->exit_code)
					 : g_strconcat("signal: ", signal, NULL);
	json_t *end = json_pack("{si sb so}", "exitCode", result->exit_code, "exited", exited, "status",
				text_or_null(status));
	if (result->exit_code != 0) {
		g_autofree char *explained = g_strjoin(". ", status, result->hint, NULL);
		json_object_set_new(end, "error", text_or_null(explained));
	}
	return end;
}

static int send_end(struct http_call *call, struct background *process, struct error *error)
{
	const struct run_result *result = background_result(process);
	if (result->outcome == OUTCOME_TIMEOUT)
		return fail(error, ERROR_TIMEOUT, "the command ran past its timeout, and was killed");
	if (result->outcome == OUTCOME_UNAVAILABLE || (result->exit_code < 0 && e2b_sandbox_has_gone(call)))
		return fail(error, ERROR_UNAVAILABLE, "%s", result->hint ?: "the sandbox has gone");
	if (result->notice && send_notice(call, process, result->notice, error) < 0)
		return -1;
	return rpc_send(call, process_event("end", end_to_json(result)), error);
}

/*
 * @is_starter is true for the call that started the process. That call sets the pace of its output, and needs
 * no deadline here, because its timeout became the process's own.
 */
static int send_events(struct http_call *call, struct background *process, uint64_t offset, bool is_starter,
		       struct error *error)
{
	struct follower follower = { call, process };
	const struct follow_params params = {
		.offset = offset,
		.page_bytes = PAGE_BYTES,
		.deadline_us = is_starter ? NO_DEADLINE : deadline_after_ms(rpc_timeout_ms(call)),
		.sets_pace = is_starter,
		.client_fd = http_hangup_fd(call),
		.send_page = send_page,
		.send_keepalive = send_keepalive,
		.keepalive_ms = rpc_keepalive_ms(call),
		.user = &follower,
	};
	int ended = background_follow(process, &params, error);
	if (ended != 0)
		return ended < 0 ? -1 : send_end(call, process, error);
	return fail(error, ERROR_TIMEOUT, "the connection's timeout passed; the process runs on");
}

static int follow(struct http_call *call, struct background *process, uint64_t offset, bool is_starter,
		  struct error *error)
{
	if (!is_starter || !rpc_timeout_ms(call))
		http_await_last_reply(call);
	if (rpc_begin(call, process_event("start", json_pack("{si}", "pid", background_pid(process))),
		      error) < 0)
		return -1;
	return rpc_end(call, send_events(call, process, offset, is_starter, error), error);
}

static int read_command(const json_t *config, struct run_request *request, struct error *error)
{
	static const struct field fields[] = {
		{ "args", read_strings, offsetof(struct run_request, argv) },
		{ "envs", read_variables, offsetof(struct run_request, env) },
		{ "cwd", read_string, offsetof(struct run_request, cwd) },
		{ NULL },
	};
	g_autofree char *program = NULL;
	if (e2b_read(config, (const struct field[]){ { "cmd", read_string }, { NULL } }, (void *)&program,
		     error) < 0 ||
	    e2b_read(config, fields, request, error) < 0)
		return -1;
	if (!program || !*program)
		return fail(error, ERROR_INVALID, "`process` must have a `cmd`");
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	g_strv_builder_add(words, program);
	if (request->argv)
		g_strv_builder_addv(words, (const char **)request->argv);
	g_strfreev(request->argv);
	request->argv = g_strv_builder_end(words);
	request->program = true;
	return 0;
}

static struct background *start_process(struct http_call *call, const json_t *message, struct error *error)
{
	json_t *config = json_object_get(message, "process");
	const json_t *terminal = json_object_get(message, "pty");
	const char *tag = json_string_value(json_object_get(message, "tag"));
	struct background_options options = {
		.keep_stdin = !json_is_false(json_object_get(message, "stdin")),
		.on_terminal = json_is_object(terminal),
		.attached = true,
		.name = tag,
	};
	cleanup_request struct run_request request = { .timeout_ms = rpc_timeout_ms(call),
						       .door = DOOR_E2B,
						       .skip_file_list = true };
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (read_command(config, &request, error) < 0 ||
	    e2b_read_terminal(terminal, &options.terminal_size, error) < 0 ||
	    e2b_use_sandbox(call, &use, error) < 0)
		return NULL;
	request.env = e2b_mark_environment(request.env, use.sandbox);
	g_autoptr(json_t) note =
		json_pack("{sO ss* sb}", "config", config, "tag", tag, "terminal", options.on_terminal);
	options.note = note;
	return background_start(&use, &request, &options, error);
}

int e2b_start_process(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) message = rpc_receive_only(call, error);
	g_autoptr(background_t) process = message ? start_process(call, message, error) : NULL;
	if (!process)
		return -1;
	int status = follow(call, process, 0, true, error);
	/* Stop pacing the process, so that it runs on without this reader. */
	background_acknowledge(process, BACKGROUND_END);
	return status;
}

int e2b_connect_process(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) message = rpc_receive_only(call, error);
	g_autoptr(background_t) process = message ? e2b_find_process(call, message, error) : NULL;
	return process ? follow(call, process, background_end_offset(process), false, error) : -1;
}
