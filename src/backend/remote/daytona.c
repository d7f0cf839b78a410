/* Daytona: its API, and the toolbox in each sandbox. */
#include <string.h>

#include "backend/remote/service.h"
#include "base/clock.h"
#include "net/websocket.h"

#define SESSION "sandlot"

enum {
	START_POLL_MS = 200,
	MARK_STDOUT = 1,
	MARK_STDERR = 2,
};

/* @call's URL is a path from @base. */
static int call_at(const struct rental *rental, const char *base, struct service_call call, json_t **reply,
		   struct error *error)
{
	g_autofree char *url = g_strconcat(base, call.url, NULL);
	call.url = url;
	call.headers = (const char *const *)rental->headers;
	return service_call(rental, call, reply, error);
}

static int call_on_sandbox(const struct rental *rental, struct service_call call, json_t **reply,
			   struct error *error)
{
	g_autofree char *base = g_strconcat(rental->account->url, "/sandbox/", rental->id, NULL);
	return call_at(rental, base, call, reply, error);
}

static int await_start(const struct rental *rental, json_t **sandbox, struct error *error)
{
	static const char *const hopeless[] = { "error", "build_failed", "destroying", "destroyed", NULL };
	int64_t deadline_us = deadline_after_ms(rental->patience_ms);
	for (;;) {
		const char *state = reply_word(*sandbox, "state") ?: "unknown";
		if (g_str_equal(state, "started"))
			return 0;
		if (g_strv_contains(hopeless, state) || clock_now_us() >= deadline_us)
			return fail(error, ERROR_UNAVAILABLE,
				    "create a sandbox: it got no further than `%.40s`", state);
		g_clear_pointer(sandbox, json_decref);
		struct service_call call = {
			.action = "wait for the sandbox", .method = "GET", .url = "", .is_repeatable = true
		};
		if (rental_rest(rental, START_POLL_MS, error) < 0 ||
		    call_on_sandbox(rental, call, sandbox, error) < 0)
			return -1;
	}
}

static int find_toolbox(struct rental *rental, const json_t *sandbox, struct error *error)
{
	json_auto_t *asked = NULL;
	const char *url = json_string_value(json_object_get(sandbox, "toolboxProxyUrl"));
	if (!url || !url[0]) {
		struct service_call call = { .action = "find the toolbox",
					     .method = "GET",
					     .url = "/toolbox-proxy-url",
					     .is_repeatable = true };
		if (call_on_sandbox(rental, call, &asked, error) < 0)
			return -1;
		url = json_string_value(json_object_get(asked, "url")) ?: "";
	}
	/* The key goes there too. */
	const char *pattern = g_str_has_prefix(rental->account->url, "https:") ? "^https://[!-~]+\\z"
									       : "^https?://[!-~]+\\z";
	if (!g_regex_match_simple(pattern, url, 0, 0))
		return fail(error, ERROR_UNAVAILABLE,
			    "the toolbox's URL is malformed, or lacks the API's TLS");
	rental->url = g_strconcat(url, g_str_has_suffix(url, "/") ? "" : "/", rental->id, NULL);
	return 0;
}

static int create(struct rental *rental, bool open_network, struct error *error)
{
	rental->headers = g_new0(char *, 2);
	rental->headers[0] = g_strconcat("Authorization: Bearer ", rental->account->key, NULL);
	/* clang-format off */
	struct service_call call = {
		.action = "create a sandbox",
		.url = "/sandbox",
		.json = json_pack("{ss* s{} s{ss} sb sb si si}",
			"snapshot", rental->account->image,
			"env",
			"labels", "created_by", "sandlot",
			"public", false,
			"networkBlockAll", !open_network,
			"autoStopInterval", RENTAL_TERM_S / 60,
			"autoDeleteInterval", 0),
		.is_repeatable = true,
	};
	/* clang-format on */
	json_auto_t *sandbox = NULL;
	if (call_at(rental, rental->account->url, call, &sandbox, error) < 0)
		return -1;
	rental->id = g_strdup(reply_word(sandbox, "id"));
	if (!rental->id)
		return fail(error, ERROR_UNAVAILABLE, "create a sandbox: the reply has no usable `id`");
	if (await_start(rental, &sandbox, error) < 0)
		return -1;
	if (!open_network && !json_is_true(json_object_get(sandbox, "networkBlockAll")))
		return fail(error, ERROR_INVALID,
			    "it did not block the sandbox's network, as it was asked to");
	return find_toolbox(rental, sandbox, error);
}

static int upload(struct rental *rental, const char *path, const GString *content, struct error *error)
{
	g_autofree char *url = g_strconcat(rental->url, "/files/bulk-upload", NULL);
	return service_upload(rental, url, "files[0].path", "files[0].file", path, content, error);
}

static int start(struct rental *rental, const char *command, struct error *error)
{
	struct service_call open = { .action = "open a session",
				     .url = "/process/session",
				     .json = json_pack("{ss}", "sessionId", SESSION) };
	if (call_at(rental, rental->url, open, NULL, error) < 0)
		return -1;
	struct service_call run = {
		.action = "start a command",
		.url = "/process/session/" SESSION "/exec",
		.json = json_pack("{ss sb sb}", "command", command, "runAsync", true, "suppressInputEcho",
				  true),
	};
	json_auto_t *started = NULL;
	if (call_at(rental, rental->url, run, &started, error) < 0)
		return -1;
	if (!reply_word(started, "cmdId"))
		return fail(error, ERROR_UNAVAILABLE, "start a command: the reply has no usable `cmdId`");
	rental->process =
		g_strconcat("/process/session/" SESSION "/command/", reply_word(started, "cmdId"), NULL);
	return 0;
}

/*
 * Three equal bytes switch streams. Our process prints neither byte, so each may be taken for a whole marker.
 */
static int take_log(struct rental *rental, const struct websocket_message *log, char *stream, http_sink *sink,
		    void *context, struct error *error)
{
	for (const char *at = log->data, *end = at + log->size; at < end;) {
		size_t length = strcspn(at, (char[]){ MARK_STDOUT, MARK_STDERR, '\0' });
		if (length == 0)
			*stream = at[length++] ?: *stream;
		else if (*stream == MARK_STDERR)
			rental_note_stderr(rental, at, length);
		else if (sink(context, at, length, error) < 0)
			return -1;
		at += length;
	}
	return 0;
}

static int follow(struct rental *rental, const char *command, http_sink *sink, void *context,
		  struct error *error)
{
	if (start(rental, command, error) < 0)
		return -1;
	g_autofree char *url = g_strconcat(rental->url, rental->process, "/logs?follow=true", NULL);
	struct http_request request = { .url = url,
					.headers = (const char *const *)rental->headers,
					.deadline_us = deadline_after_ms(rental->patience_ms),
					.cancel_fd = rental->cancel_fd,
					.proxy_from_environment = true };
	int status = 0;
	cleanup_websocket struct websocket *socket = websocket_connect(&request, &status, error);
	if (!socket)
		return fail_context(error, "follow the sandbox");

	char stream = MARK_STDOUT;
	struct websocket_message log;
	while ((status = websocket_receive(socket, &log, rental->cancel_fd, NO_DEADLINE, error)) > 0)
		if (take_log(rental, &log, &stream, sink, context, error) < 0)
			return -1;
	if (status == 0)
		return fail(error, ERROR_CANCELLED, "the sandbox was ended");
	if (websocket_close_code(socket) == WEBSOCKET_NORMAL)
		return fail_process_ended(rental, error);
	return fail(error, ERROR_UNAVAILABLE, "follow the sandbox: the stream was cut short");
}

static int send_input(struct rental *rental, const char *lines, size_t size, struct error *error)
{
	g_autofree char *path = g_strconcat(rental->process ?: "", "/input", NULL);
	struct service_call call = { .action = "send to the sandbox",
				     .url = path,
				     .json = json_pack("{ss%}", "data", lines, size),
				     .keeper = rental->keeper,
				     .is_repeatable = true };
	return call_at(rental, rental->url, call, NULL, error);
}

static int renew(struct rental *rental, struct error *error)
{
	struct service_call call = { .action = "renew the sandbox", .url = "/last-activity" };
	return call_on_sandbox(rental, call, NULL, error);
}

static int destroy(struct rental *rental, struct error *error)
{
	struct service_call call = { .action = "delete the sandbox", .method = "DELETE", .url = "" };
	return call_on_sandbox(rental, call, NULL, error);
}

const struct service daytona_service = {
	.name = "daytona",
	.variable = "SANDLOT_DAYTONA",
	.create = create,
	.upload = upload,
	.follow = follow,
	.send = send_input,
	.renew = renew,
	.destroy = destroy,
};
