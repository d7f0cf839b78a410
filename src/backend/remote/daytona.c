/* Daytona: its API, and the toolbox in each sandbox. */
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>

#include "backend/remote/service.h"
#include "base/clock.h"
#include "http/websocket.h"

#define SHELL_SESSION "sandlot"
#define OUTBOX FAR_RUNTIME "/outbox"

enum {
	START_POLL_MS = 200,
	START_LIMIT_US = 60 * G_USEC_PER_SEC, /* as long as Daytona's SDK waits */
	FIND_TIMEOUT_MS = 3000,
	MARK_STDOUT = 1,
	MARK_STDERR = 2,
	MARK_OUTBOX = '\a', /* printed by runtime/remote/outbox.py */
};

/* @call's URL is a path from @base. */
static int call_at(const struct remote_sandbox *sandbox, const char *base, struct service_call call,
		   json_t **reply, struct error *error)
{
	g_autofree char *url = g_strconcat(base, call.url, NULL);
	call.url = url;
	call.headers = (const char *const *)sandbox->headers;
	return service_call(sandbox, call, reply, error);
}

static int call_on_sandbox(const struct remote_sandbox *sandbox, struct service_call call, json_t **reply,
			   struct error *error)
{
	g_autofree char *base =
		g_strconcat(sandbox->account->url, "/sandbox/", sandbox->id ?: sandbox->name, NULL);
	return call_at(sandbox, base, call, reply, error);
}

static int await_start(const struct remote_sandbox *sandbox, json_t **description, struct error *error)
{
	static const char *const failed_states[] = { "error", "build_failed", "destroying", "destroyed",
						     NULL };
	int64_t deadline_us = sandbox->requested_us + MAX(START_LIMIT_US, sandbox->timeout_ms * 1000);
	for (;;) {
		const char *state = reply_safe_string(*description, "state") ?: "unknown";
		if (g_str_equal(state, "started"))
			return 0;
		if (g_strv_contains(failed_states, state) || clock_now_us() >= deadline_us)
			return fail(error, ERROR_UNAVAILABLE,
				    "create a sandbox: it got no further than `%.40s`", state);
		g_clear_pointer(description, json_decref);
		struct service_call call = {
			.action = "wait for the sandbox", .method = "GET", .url = "", .is_repeatable = true
		};
		if (remote_sandbox_sleep(sandbox, START_POLL_MS, error) < 0 ||
		    call_on_sandbox(sandbox, call, description, error) < 0)
			return -1;
	}
}

static int find_toolbox(struct remote_sandbox *sandbox, const json_t *description, struct error *error)
{
	json_auto_t *reply = NULL;
	const char *url = json_string_value(json_object_get(description, "toolboxProxyUrl"));
	if (!url || !url[0]) {
		struct service_call call = { .action = "find the toolbox",
					     .method = "GET",
					     .url = "/toolbox-proxy-url",
					     .is_repeatable = true };
		if (call_on_sandbox(sandbox, call, &reply, error) < 0)
			return -1;
		url = json_string_value(json_object_get(reply, "url")) ?: "";
	}
	/* The key is sent to the toolbox too, so its URL must be as secure as the API's. */
	const char *pattern = g_str_has_prefix(sandbox->account->url, "https:") ? "^https://[!-~]+\\z"
										: "^https?://[!-~]+\\z";
	if (!g_regex_match_simple(pattern, url, 0, 0))
		return fail(error, ERROR_UNAVAILABLE,
			    "the toolbox's URL is malformed, or lacks the API's TLS");
	sandbox->url = g_strconcat(url, g_str_has_suffix(url, "/") ? "" : "/", sandbox->id, NULL);
	return 0;
}

/*
 * Daytona holds back its answer for up to 30 s while the sandbox starts, and refuses a second of the same
 * name. So after a failure the sandbox may be there all the same.
 */
static int request_sandbox(struct remote_sandbox *sandbox, bool open_network, json_t **description,
			   struct sockaddr_storage *peer, struct error *error)
{
	/* clang-format off */
	struct service_call call = {
		.action = "create a sandbox",
		.url = "/sandbox",
		.json = json_pack("{ss ss* s{} s{ss} sb sb si si}",
			"name", sandbox->name,
			"snapshot", sandbox->account->image,
			"env",
			"labels", "created_by", "sandlot",
			"public", false,
			"networkBlockAll", !open_network,
			"autoStopInterval", REMOTE_TTL_S / 60,
			"autoDeleteInterval", 0),
		.is_repeatable = true,
		.may_have_acted = &sandbox->may_have_orphans,
		.peer = peer,
	};
	/* clang-format on */
	if (call_at(sandbox, sandbox->account->url, call, description, error) == 0)
		return 0;
	if (!sandbox->may_have_orphans || error->kind == ERROR_INVALID || error->kind == ERROR_CANCELLED)
		return -1;
	struct remote_sandbox short_timeout = *sandbox;
	short_timeout.timeout_ms = MIN(sandbox->timeout_ms, FIND_TIMEOUT_MS);
	struct service_call find = { .action = "find the sandbox", .method = "GET", .url = "" };
	return call_on_sandbox(&short_timeout, find, description, &(struct error){ 0 });
}

static bool is_loopback(const struct sockaddr_storage *peer)
{
	if (peer->ss_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)peer)->sin6_addr);
	return ntohl(((const struct sockaddr_in *)peer)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT ==
	       IN_LOOPBACKNET;
}

/*
 * `networkBlockAll` in a reply only repeats what was asked. So the far end is to start no code while it can
 * reach the API, by its name or at @peer; see runtime/remote/network_block.py.
 */
static int confirm_network_block(struct remote_sandbox *sandbox, const json_t *description,
				 const struct sockaddr_storage *peer, struct error *error)
{
	if (!json_is_true(json_object_get(description, "networkBlockAll")))
		return fail(error, ERROR_INVALID,
			    "it did not block the sandbox's network, as it was asked to");
	g_autoptr(GUri) api = g_uri_parse(sandbox->account->url, G_URI_FLAGS_SCHEME_NORMALIZE, NULL);
	char address[NI_MAXHOST];
	char port[NI_MAXSERV];
	if (!api || getnameinfo((const struct sockaddr *)peer, sizeof(*peer), address, sizeof(address), port,
				sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		return fail(error, ERROR_INVALID, "its address is unknown, so its block cannot be confirmed");
	json_object_set_new(
		sandbox->far_settings, "must_not_reach",
		json_pack("[[si] [ss]]", g_uri_get_host(api), g_uri_get_port(api), address, port));
	if (!is_loopback(peer))
		return 0;

	/*
	 * No sandbox could reach our loopback, so the far end's test proves nothing. This route reports a
	 * firewall rule that failed. It is used only here, since it lifts the rule for a moment, and some
	 * runners do that after it has answered.
	 */
	struct service_call call = { .action = "block the sandbox's network",
				     .url = "/network-settings",
				     .json = json_pack("{sb}", "networkBlockAll", true),
				     .is_repeatable = true };
	return call_on_sandbox(sandbox, call, NULL, error);
}

static int daytona_create(struct remote_sandbox *sandbox, bool open_network, struct error *error)
{
	sandbox->headers = g_new0(char *, 3);
	sandbox->headers[0] = g_strconcat("Authorization: Bearer ", sandbox->account->key, NULL);
	sandbox->headers[1] = g_strdup("X-Daytona-Split-Output: true"); /* marks the streams in a log */
	sandbox->far_settings = json_pack("{ss}", "outbox", OUTBOX);
	json_auto_t *description = NULL;
	struct sockaddr_storage peer = { 0 };
	if (request_sandbox(sandbox, open_network, &description, &peer, error) < 0)
		return -1;
	sandbox->id = g_strdup(reply_safe_string(description, "id"));
	sandbox->may_have_orphans = !sandbox->id;
	if (!sandbox->id)
		return fail(error, ERROR_UNAVAILABLE, "create a sandbox: the reply has no usable `id`");
	if (await_start(sandbox, &description, error) < 0 ||
	    (!open_network && confirm_network_block(sandbox, description, &peer, error) < 0))
		return -1;
	return find_toolbox(sandbox, description, error);
}

static int daytona_upload(struct remote_sandbox *sandbox, const char *path, const GString *content,
			  struct error *error)
{
	g_autofree char *url = g_strconcat(sandbox->url, "/files/bulk-upload", NULL);
	return service_upload(sandbox, url, "files[0].path", "files[0].file", path, content, error);
}

static int start_command(struct remote_sandbox *sandbox, const char *command, struct error *error)
{
	struct service_call open = { .action = "open a session",
				     .url = "/process/session",
				     .json = json_pack("{ss}", "sessionId", SHELL_SESSION) };
	if (call_at(sandbox, sandbox->url, open, NULL, error) < 0)
		return -1;
	struct service_call run = {
		.action = "start a command",
		.url = "/process/session/" SHELL_SESSION "/exec",
		.json = json_pack("{ss sb sb}", "command", command, "runAsync", true, "suppressInputEcho",
				  true),
	};
	json_auto_t *started = NULL;
	if (call_at(sandbox, sandbox->url, run, &started, error) < 0)
		return -1;
	if (!reply_safe_string(started, "cmdId"))
		return fail(error, ERROR_UNAVAILABLE, "start a command: the reply has no usable `cmdId`");
	sandbox->process = g_strconcat("/process/session/" SHELL_SESSION "/command/",
				       reply_safe_string(started, "cmdId"), NULL);
	return 0;
}

struct log_reader {
	struct remote_sandbox *sandbox;
	http_sink *sink;
	void *context;
	struct http_session *http_session;
	char stream;
};

static void log_reader_clear(struct log_reader *reader)
{
	http_session_free(reader->http_session);
}

static int download_outbox(const struct log_reader *reader, struct error *error)
{
	struct service_call call = { .action = "fetch the sandbox's output",
				     .method = "GET",
				     .url = "/files/download?path=" OUTBOX,
				     .sink = reader->sink,
				     .context = reader->context,
				     .http_session = reader->http_session,
				     .is_repeatable = true };
	return call_at(reader->sandbox, reader->sandbox->url, call, NULL, error);
}

/*
 * Daytona's log marks a switch to stdout or stderr by three MARK_STDOUT or MARK_STDERR bytes. The far end
 * prints neither byte, so a single one can be taken for the whole marker.
 */
static int split_log(struct log_reader *reader, const struct websocket_message *log, struct error *error)
{
	for (const char *at = log->data, *end = at + log->size; at < end;) {
		size_t length = strcspn(at, (char[]){ MARK_STDOUT, MARK_STDERR, MARK_OUTBOX, '\0' });
		int status = 0;
		if (*at == MARK_STDOUT || *at == MARK_STDERR)
			reader->stream = *at;
		else if (reader->stream == MARK_STDERR)
			remote_sandbox_save_stderr(reader->sandbox, at, length);
		else if (*at == MARK_OUTBOX)
			status = download_outbox(reader, error);
		else
			status = reader->sink(reader->context, at, length, error);
		if (status < 0)
			return -1;
		at += MAX(length, 1);
	}
	return 0;
}

static int daytona_follow(struct remote_sandbox *sandbox, const char *command, http_sink *sink, void *context,
			  struct error *error)
{
	if (start_command(sandbox, command, error) < 0)
		return -1;
	g_autofree char *url = g_strconcat(sandbox->url, sandbox->process, "/logs?follow=true", NULL);
	struct http_request request = { .url = url,
					.headers = (const char *const *)sandbox->headers,
					.deadline_us = deadline_after_ms(sandbox->timeout_ms),
					.cancel_fd = sandbox->cancel_fd,
					.proxy_from_environment = true };
	int status = 0;
	cleanup_websocket struct websocket *socket = websocket_connect(&request, &status, error);
	if (!socket)
		return fail_context(error, "follow the sandbox");

	__attribute__((cleanup(log_reader_clear))) struct log_reader reader = { sandbox, sink, context,
										http_session_new(),
										MARK_STDOUT };
	struct websocket_message log;
	while ((status = websocket_receive(socket, &log, sandbox->cancel_fd, NO_DEADLINE, error)) > 0)
		if (split_log(&reader, &log, error) < 0)
			return -1;
	if (status == 0)
		return fail(error, ERROR_CANCELLED, "the sandbox was ended");
	if (websocket_close_code(socket) == WEBSOCKET_NORMAL)
		return fail_process_ended(sandbox, error);
	return fail(error, ERROR_UNAVAILABLE, "follow the sandbox: the stream was cut short");
}

static int daytona_send(struct remote_sandbox *sandbox, const char *lines, size_t size, struct error *error)
{
	g_autofree char *path = g_strconcat(sandbox->process ?: "", "/input", NULL);
	struct service_call call = { .action = "send to the sandbox",
				     .url = path,
				     .json = json_pack("{ss%}", "data", lines, size),
				     .http_session = sandbox->http_session,
				     .is_repeatable = true };
	return call_at(sandbox, sandbox->url, call, NULL, error);
}

static int daytona_renew(const struct remote_sandbox *sandbox, int64_t *end_us G_GNUC_UNUSED,
			 struct error *error)
{
	struct service_call call = { .action = "renew the sandbox", .url = "/last-activity" };
	return call_on_sandbox(sandbox, call, NULL, error);
}

static int daytona_destroy(struct remote_sandbox *sandbox, struct error *error)
{
	struct service_call call = { .action = "delete the sandbox", .method = "DELETE", .url = "" };
	return call_on_sandbox(sandbox, call, NULL, error);
}

const struct service_ops daytona_service = {
	.name = "daytona",
	.variable = "SANDLOT_DAYTONA",
	.create = daytona_create,
	.upload = daytona_upload,
	.follow = daytona_follow,
	.send = daytona_send,
	.renew = daytona_renew,
	.destroy = daytona_destroy,
};
