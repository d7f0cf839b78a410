/* Daytona: its API, and the toolbox in each sandbox. */
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>

#include "backend/remote/service.h"
#include "base/clock.h"
#include "http/websocket.h"

#define SESSION "sandlot"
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
	g_autofree char *base =
		g_strconcat(rental->account->url, "/sandbox/", rental->id ?: rental->name, NULL);
	return call_at(rental, base, call, reply, error);
}

static int await_start(const struct rental *rental, json_t **sandbox, struct error *error)
{
	static const char *const hopeless[] = { "error", "build_failed", "destroying", "destroyed", NULL };
	int64_t deadline_us = rental->asked_us + MAX(START_LIMIT_US, rental->timeout_ms * 1000);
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

/*
 * Daytona holds back its answer for up to 30 s while the sandbox starts, and refuses a second of the same
 * name. So after a failure the sandbox may be there all the same.
 */
static int ask_for_sandbox(struct rental *rental, bool open_network, json_t **sandbox,
			   struct sockaddr_storage *peer, struct error *error)
{
	/* clang-format off */
	struct service_call call = {
		.action = "create a sandbox",
		.url = "/sandbox",
		.json = json_pack("{ss ss* s{} s{ss} sb sb si si}",
			"name", rental->name,
			"snapshot", rental->account->image,
			"env",
			"labels", "created_by", "sandlot",
			"public", false,
			"networkBlockAll", !open_network,
			"autoStopInterval", RENTAL_TERM_S / 60,
			"autoDeleteInterval", 0),
		.is_repeatable = true,
		.may_have_acted = &rental->may_have_strays,
		.peer = peer,
	};
	/* clang-format on */
	if (call_at(rental, rental->account->url, call, sandbox, error) == 0)
		return 0;
	if (!rental->may_have_strays || error->kind == ERROR_INVALID || error->kind == ERROR_CANCELLED)
		return -1;
	struct rental hurried = *rental;
	hurried.timeout_ms = MIN(rental->timeout_ms, FIND_TIMEOUT_MS);
	struct service_call find = { .action = "find the sandbox", .method = "GET", .url = "" };
	return call_on_sandbox(&hurried, find, sandbox, &(struct error){ 0 });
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
static int confirm_block(struct rental *rental, const json_t *sandbox, const struct sockaddr_storage *peer,
			 struct error *error)
{
	if (!json_is_true(json_object_get(sandbox, "networkBlockAll")))
		return fail(error, ERROR_INVALID,
			    "it did not block the sandbox's network, as it was asked to");
	g_autoptr(GUri) api = g_uri_parse(rental->account->url, G_URI_FLAGS_SCHEME_NORMALIZE, NULL);
	char address[NI_MAXHOST];
	char port[NI_MAXSERV];
	if (!api || getnameinfo((const struct sockaddr *)peer, sizeof(*peer), address, sizeof(address), port,
				sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		return fail(error, ERROR_INVALID, "its address is unknown, so its block cannot be confirmed");
	json_object_set_new(
		rental->far_settings, "must_not_reach",
		json_pack("[[si] [ss]]", g_uri_get_host(api), g_uri_get_port(api), address, port));
	if (!is_loopback(peer))
		return 0;

	/*
	 * No sandbox could reach that address, so the service has to say: this route reports a rule that
	 * failed. It is not for every case, since it lifts the rule for a moment, which some runners do after
	 * it answers.
	 */
	struct service_call call = { .action = "block the sandbox's network",
				     .url = "/network-settings",
				     .json = json_pack("{sb}", "networkBlockAll", true),
				     .is_repeatable = true };
	return call_on_sandbox(rental, call, NULL, error);
}

static int create(struct rental *rental, bool open_network, struct error *error)
{
	rental->headers = g_new0(char *, 3);
	rental->headers[0] = g_strconcat("Authorization: Bearer ", rental->account->key, NULL);
	rental->headers[1] = g_strdup("X-Daytona-Split-Output: true"); /* or a log has no marks of streams */
	rental->far_settings = json_pack("{ss}", "outbox", OUTBOX);
	json_auto_t *sandbox = NULL;
	struct sockaddr_storage peer = { 0 };
	if (ask_for_sandbox(rental, open_network, &sandbox, &peer, error) < 0)
		return -1;
	rental->id = g_strdup(reply_word(sandbox, "id"));
	rental->may_have_strays = !rental->id;
	if (!rental->id)
		return fail(error, ERROR_UNAVAILABLE, "create a sandbox: the reply has no usable `id`");
	if (await_start(rental, &sandbox, error) < 0 ||
	    (!open_network && confirm_block(rental, sandbox, &peer, error) < 0))
		return -1;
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

struct following {
	struct rental *rental;
	http_sink *sink;
	void *context;
	struct http_session *keeper;
	char stream;
};

static void following_clear(struct following *following)
{
	http_session_free(following->keeper);
}

static int take_outbox(const struct following *following, struct error *error)
{
	struct service_call call = { .action = "fetch the sandbox's output",
				     .method = "GET",
				     .url = "/files/download?path=" OUTBOX,
				     .sink = following->sink,
				     .context = following->context,
				     .keeper = following->keeper,
				     .is_repeatable = true };
	return call_at(following->rental, following->rental->url, call, NULL, error);
}

/*
 * Three equal bytes switch streams. Our process prints neither byte, so each may be taken for a whole marker.
 */
static int take_log(struct following *following, const struct websocket_message *log, struct error *error)
{
	for (const char *at = log->data, *end = at + log->size; at < end;) {
		size_t length = strcspn(at, (char[]){ MARK_STDOUT, MARK_STDERR, MARK_OUTBOX, '\0' });
		int status = 0;
		if (*at == MARK_STDOUT || *at == MARK_STDERR)
			following->stream = *at;
		else if (following->stream == MARK_STDERR)
			rental_note_stderr(following->rental, at, length);
		else if (*at == MARK_OUTBOX)
			status = take_outbox(following, error);
		else
			status = following->sink(following->context, at, length, error);
		if (status < 0)
			return -1;
		at += MAX(length, 1);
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
					.deadline_us = deadline_after_ms(rental->timeout_ms),
					.cancel_fd = rental->cancel_fd,
					.proxy_from_environment = true };
	int status = 0;
	cleanup_websocket struct websocket *socket = websocket_connect(&request, &status, error);
	if (!socket)
		return fail_context(error, "follow the sandbox");

	__attribute__((cleanup(following_clear))) struct following following = { rental, sink, context,
										 http_session_new(),
										 MARK_STDOUT };
	struct websocket_message log;
	while ((status = websocket_receive(socket, &log, rental->cancel_fd, NO_DEADLINE, error)) > 0)
		if (take_log(&following, &log, error) < 0)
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

static int renew(const struct rental *rental, int64_t *end_us G_GNUC_UNUSED, struct error *error)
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
