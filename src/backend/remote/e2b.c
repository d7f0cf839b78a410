/* E2B: its control plane, and the envd in each sandbox. */
#include <string.h>

#include "backend/remote/service.h"
#include "http/envelope.h"

#define ENVD_PORT "49983"
#define NAME_KEY "sandlot_name"
#define DEFAULT_TEMPLATE "code-interpreter-v1"

enum {
	MAX_EVENT_BYTES = 8 << 20
};

/* @call's URL is a path. */
static int call_api(const struct remote_sandbox *sandbox, struct service_call call, const char *extra_header,
		    json_t **reply, struct error *error)
{
	g_autofree char *url = g_strconcat(sandbox->account->url, call.url, NULL);
	g_autofree char *key = g_strconcat("X-API-KEY: ", sandbox->account->key, NULL);
	const char *headers[] = { key, extra_header, NULL };
	call.url = url;
	call.headers = headers;
	return service_call(sandbox, call, reply, error);
}

/* Where the API is https://api.DOMAIN, each sandbox has a host of its own. Otherwise they share the API's. */
static char *envd_url(const struct remote_sandbox *sandbox, const json_t *description)
{
	static const char hosted[] = "https://api.";
	const char *url = sandbox->account->url;
	if (!g_str_has_prefix(url, hosted) || strchr(url + strlen(hosted), '/'))
		return g_strdup(url);
	return g_strconcat("https://" ENVD_PORT "-", sandbox->id, ".",
			   reply_safe_string(description, "domain") ?: url + strlen(hosted), NULL);
}

static char **envd_headers(const struct remote_sandbox *sandbox, const json_t *description)
{
	const char *const named[][2] = {
		{ "E2b-Sandbox-Id", sandbox->id },
		{ "E2b-Sandbox-Port", ENVD_PORT },
		{ "X-Access-Token", reply_safe_string(description, "envdAccessToken") },
		{ "E2B-Traffic-Access-Token", reply_safe_string(description, "trafficAccessToken") },
		{ "Authorization", "Basic dXNlcjo=" }, /* "user:", which older envds need to be told */
		{ "Connect-Protocol-Version", "1" },
	};
	char **headers = g_new0(char *, G_N_ELEMENTS(named) + 1);
	for (size_t i = 0, count = 0; i < G_N_ELEMENTS(named); i++)
		if (named[i][1])
			headers[count++] = g_strconcat(named[i][0], ": ", named[i][1], NULL);
	return headers;
}

static int e2b_create(struct remote_sandbox *sandbox, bool open_network, struct error *error)
{
	g_autofree char *idempotency_key = g_strconcat("Idempotency-Key: ", sandbox->name, NULL);
	/* clang-format off */
	struct service_call call = {
		.action = "create a sandbox",
		.url = "/sandboxes", /* a self-hosted E2B has no later version of this route */
		.json = json_pack("{ss si sb sb s{sb} s{ssss}}",
			"templateID", sandbox->account->image ?: DEFAULT_TEMPLATE,
			"timeout", REMOTE_TTL_S,
			"secure", true,
			"allow_internet_access", open_network,
			"network", "allowPublicTraffic", false,
			"metadata", "created_by", "sandlot", NAME_KEY, sandbox->name),
		.may_have_acted = &sandbox->may_have_orphans,
		.is_repeatable = true,
	};
	/* clang-format on */
	json_auto_t *description = NULL;
	if (call_api(sandbox, call, idempotency_key, &description, error) < 0)
		return -1;
	sandbox->id = g_strdup(reply_safe_string(description, "sandboxID"));
	sandbox->may_have_orphans |= !sandbox->id;
	if (!sandbox->id)
		return fail(error, ERROR_UNAVAILABLE,
			    "create a sandbox: the reply has no usable `sandboxID`");
	sandbox->url = envd_url(sandbox, description);
	sandbox->headers = envd_headers(sandbox, description);
	return 0;
}

static int e2b_upload(struct remote_sandbox *sandbox, const char *path, const GString *content,
		      struct error *error)
{
	g_autofree char *escaped = g_uri_escape_string(path, NULL, FALSE);
	g_autofree char *url = g_strconcat(sandbox->url, "/files?username=user&path=", escaped, NULL);
	return service_upload(sandbox, url, NULL, "file", path, content, error);
}

struct event_reader {
	struct remote_sandbox *sandbox;
	GString *received;
	http_sink *sink;
	void *context;
};

static int handle_event(struct event_reader *reader, const json_t *event, struct error *error)
{
	struct remote_sandbox *sandbox = reader->sandbox;
	const json_t *pid = json_object_get(json_object_get(event, "start"), "pid");
	if (pid && !sandbox->process)
		sandbox->process = g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(pid));
	if (json_object_get(event, "end"))
		return fail_process_ended(sandbox, error);

	const json_t *data = json_object_get(event, "data");
	const char *output = json_string_value(json_object_get(data, "stdout"));
	const char *encoded = output ?: json_string_value(json_object_get(data, "stderr"));
	if (!encoded || !sandbox->process)
		return 0;
	size_t size = 0;
	g_autofree char *bytes = (char *)g_base64_decode(encoded, &size);
	if (output)
		return reader->sink(reader->context, bytes, size, error);
	remote_sandbox_save_stderr(sandbox, bytes, size);
	return 0;
}

static int read_envelopes(void *context, const void *data, size_t size, struct error *error)
{
	struct event_reader *reader = context;
	g_string_append_len(reader->received, data, (gssize)size);
	for (;;) {
		json_auto_t *message = NULL;
		bool last = false;
		int taken = envelope_take(reader->received, MAX_EVENT_BYTES, &message, &last, error);
		if (taken < 0)
			error->kind = ERROR_UNAVAILABLE;
		if (taken <= 0)
			return taken;
		if (last)
			return fail(error, ERROR_UNAVAILABLE, "the stream ended with the code %.40s",
				    reply_safe_string(json_object_get(message, "error"), "code") ?: "ok");
		if (handle_event(reader, json_object_get(message, "event"), error) < 0)
			return -1;
	}
}

static int e2b_follow(struct remote_sandbox *sandbox, const char *command, http_sink *sink, void *context,
		      struct error *error)
{
	json_auto_t *start = json_pack("{s{ss s[sss]} sb}", "process", "cmd", "/bin/bash", "args", "-l", "-c",
				       command, "stdin", true);
	g_autoptr(GString) body = g_string_new(NULL);
	envelope_append(body, start, false);
	g_autoptr(GString) received = g_string_new(NULL);
	g_autofree char *url = g_strconcat(sandbox->url, "/process.Process/Start", NULL);
	struct service_call call = { .action = "follow the sandbox",
				     .url = url,
				     .headers = (const char *const *)sandbox->headers,
				     .body = body,
				     .content_type = ENVELOPE_CONTENT_TYPE,
				     .sink = read_envelopes,
				     .context = &(struct event_reader){ sandbox, received, sink, context } };
	if (service_call(sandbox, call, NULL, error) < 0)
		return -1;
	return fail(error, ERROR_UNAVAILABLE, "follow the sandbox: the stream was cut short");
}

static int e2b_send(struct remote_sandbox *sandbox, const char *lines, size_t size, struct error *error)
{
	g_autofree char *encoded = g_base64_encode((const guchar *)lines, size);
	g_autofree char *url = g_strconcat(sandbox->url, "/process.Process/SendInput", NULL);
	json_int_t pid = g_ascii_strtoll(sandbox->process ?: "", NULL, 10);
	struct service_call call = {
		.action = "send to the sandbox",
		.url = url,
		.headers = (const char *const *)sandbox->headers,
		.json = json_pack("{s{sI} s{ss}}", "process", "pid", pid, "input", "stdin", encoded),
		.http_session = sandbox->http_session,
		.is_repeatable = true,
	};
	return service_call(sandbox, call, NULL, error);
}

/* In microseconds since 1970, or 0. */
static int64_t time_in(const json_t *description, const char *name)
{
	const char *text = json_string_value(json_object_get(description, name));
	g_autoptr(GDateTime) time = text ? g_date_time_new_from_iso8601(text, NULL) : NULL;
	return time ? g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time) : 0;
}

/* E2B accepts a timeout past the plan's maximum and silently shortens it, so the end is read back. */
static int e2b_renew(const struct remote_sandbox *sandbox, int64_t *end_us, struct error *error)
{
	g_autofree char *path = g_strconcat("/sandboxes/", sandbox->id, NULL);
	g_autofree char *timeout_path = g_strconcat(path, "/timeout", NULL);
	struct service_call extend = { .action = "renew the sandbox",
				       .url = timeout_path,
				       .json = json_pack("{si}", "timeout", REMOTE_TTL_S) };
	struct service_call query = { .action = "read the sandbox's term", .method = "GET", .url = path };
	json_auto_t *description = NULL;
	if (call_api(sandbox, extend, NULL, NULL, error) < 0 ||
	    call_api(sandbox, query, NULL, &description, error) < 0)
		return -1;
	/* Only a difference is taken from the service's clock, which may not agree with ours. */
	int64_t started_us = time_in(description, "startedAt");
	int64_t length_us = time_in(description, "endAt") - started_us;
	if (started_us && length_us > 0)
		*end_us = MIN(*end_us, sandbox->requested_us + length_us);
	return 0;
}

static int delete_by_id(const struct remote_sandbox *sandbox, const char *id, struct error *error)
{
	g_autofree char *path = g_strconcat("/sandboxes/", id, NULL);
	struct service_call call = { .action = "delete the sandbox", .method = "DELETE", .url = path };
	return call_api(sandbox, call, NULL, NULL, error) < 0 && error->kind != ERROR_NOT_FOUND ? -1 : 0;
}

/* A self-hosted E2B ignores the idempotency key, so each try of a create may have made one. */
static int delete_orphans(const struct remote_sandbox *sandbox, struct error *error)
{
	g_autofree char *path = g_strconcat("/v2/sandboxes?metadata=" NAME_KEY "%3D", sandbox->name, NULL);
	struct service_call call = { .action = "find the sandbox", .method = "GET", .url = path };
	json_auto_t *listed = NULL;
	if (call_api(sandbox, call, NULL, &listed, error) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(listed); i++) {
		const json_t *description = json_array_get(listed, i);
		const char *name = reply_safe_string(json_object_get(description, "metadata"), NAME_KEY);
		const char *id = reply_safe_string(description, "sandboxID");
		if (id && g_strcmp0(name, sandbox->name) == 0 && delete_by_id(sandbox, id, error) < 0)
			return -1;
	}
	return 0;
}

static int e2b_destroy(struct remote_sandbox *sandbox, struct error *error)
{
	if (sandbox->id && delete_by_id(sandbox, sandbox->id, error) < 0)
		return -1;
	return sandbox->may_have_orphans ? delete_orphans(sandbox, error) : 0;
}

const struct service_ops e2b_service = {
	.name = "e2b",
	.variable = "SANDLOT_E2B",
	.create = e2b_create,
	.upload = e2b_upload,
	.follow = e2b_follow,
	.send = e2b_send,
	.renew = e2b_renew,
	.destroy = e2b_destroy,
};
