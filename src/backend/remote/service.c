/* HTTP calls to a service: retries, and the errors that its replies stand for. */
#include "backend/remote/service.h"

#include <netinet/in.h>
#include <poll.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "util/json_text.h"

enum {
	MAX_TRIES = 3,
	FIRST_RETRY_DELAY_MS = 50,
	MAX_RETRY_AFTER_MS = 2000, /* longer than this, and another back end is quicker */
	REPLY_LIMIT_BYTES = 1 << 20,
	MAX_SAFE_STRING_BYTES = 1024,
	QUOTED_BYTES = 200,
	STDERR_TAIL_BYTES = 4096,
};

/* Makes a service's message fit for a log, a terminal or a caller who must not learn the key. */
static char *sanitise_message(const struct remote_sandbox *sandbox, const char *text)
{
	g_autoptr(GString) clean = g_string_new(text);
	g_string_replace(clean, sandbox->account->key, "(the key)", 0);
	g_string_truncate(clean, QUOTED_BYTES);
	for (char *byte = clean->str; *byte; byte++)
		if (!g_ascii_isprint(*byte))
			*byte = ' ';
	return g_strdup(g_strstrip(clean->str));
}

static enum error_kind kind_of_status(int status)
{
	switch (status) {
	case 401:
	case 403:
		return ERROR_DENIED;
	case 404:
		return ERROR_NOT_FOUND;
	case 409:
	case 429:
		return ERROR_BUSY;
	case 408:
	case 422:
		return ERROR_UNAVAILABLE;
	default:
		return status >= 500 ? ERROR_UNAVAILABLE : ERROR_INVALID;
	}
}

static int fail_refused(const struct remote_sandbox *sandbox, const struct http_response *response,
			struct error *error)
{
	json_auto_t *body = json_text_load(response->body->str, response->body->len, 0, JSON_TEXT_MAX_VALUES,
					   &(struct error){ 0 });
	g_autofree char *message =
		sanitise_message(sandbox, json_string_value(json_object_get(body, "message")));
	return fail(error, kind_of_status(response->status), "HTTP %d%s%s", response->status,
		    message[0] ? ", " : "", message);
}

/* How long to wait before another try, or -1 if there should be none. */
static int64_t retry_delay_ms(const struct remote_sandbox *sandbox, const struct http_response *response,
			      const struct error *error, int tries)
{
	if (tries == MAX_TRIES || (error->kind != ERROR_UNAVAILABLE && error->kind != ERROR_BUSY) ||
	    response->status == 422 ||
	    g_strcmp0(g_hash_table_lookup(response->headers, "should-retry"), "false") == 0)
		return -1;
	guint64 seconds = 0;
	const char *retry_after = g_hash_table_lookup(response->headers, "retry-after");
	/* A sandbox that is in use has variables and processes to lose, so it is worth a longer wait. */
	guint64 max_ms = sandbox->process ? MAX(sandbox->timeout_ms, MAX_RETRY_AFTER_MS) : MAX_RETRY_AFTER_MS;
	if (retry_after && !g_ascii_string_to_unsigned(retry_after, 10, 0, max_ms / 1000, &seconds, NULL))
		return -1;
	/* To a create, a 429 that names no time is the cap on sandboxes, which will not lift soon. */
	if (response->status == 429 && !retry_after && !sandbox->id)
		return -1;
	return MAX((int64_t)seconds * 1000, (int64_t)FIRST_RETRY_DELAY_MS * tries);
}

int remote_sandbox_sleep(const struct remote_sandbox *sandbox, int64_t milliseconds, struct error *error)
{
	if (poll(&(struct pollfd){ sandbox->cancel_fd, POLLIN }, 1, (int)milliseconds) > 0)
		return fail(error, ERROR_CANCELLED, "the sandbox was ended");
	return 0;
}

static int try_once(const struct remote_sandbox *sandbox, struct http_request request,
		    struct http_response *response, struct error *error)
{
	if (!request.sink)
		request.deadline_us = deadline_after_ms(sandbox->timeout_ms);
	if (http_fetch(&request, response, error) == 0)
		return response->status / 100 == 2 ? 0 : fail_refused(sandbox, response, error);
	if (error->kind == ERROR_TIMEOUT)
		return fail(error, ERROR_TIMEOUT, "no answer within %g s",
			    (double)sandbox->timeout_ms / 1000);
	if (error->kind == ERROR_TOO_LARGE)
		error->kind = ERROR_UNAVAILABLE;
	return -1;
}

static int record_peer(void *peer, const struct sockaddr *address, struct error *error G_GNUC_UNUSED)
{
	memcpy(peer, address,
	       address->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in));
	return 0;
}

/* Daytona answers 400 for a sandbox that it made and could not start. */
static bool may_have_acted(const struct http_response *response, const struct error *error)
{
	return error->number != ENOTCONN && error->kind != ERROR_DENIED && error->kind != ERROR_NOT_FOUND &&
	       response->status != 429;
}

int service_call(const struct remote_sandbox *sandbox, struct service_call call, json_t **reply,
		 struct error *error)
{
	cleanup_free char *text = call.json ? json_dumps(call.json, JSON_COMPACT) : NULL;
	json_decref(call.json);
	g_autofree char *type = g_strconcat("Content-Type: ", call.content_type ?: "application/json", NULL);
	g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
	g_strv_builder_addv(lines, (const char **)call.headers);
	if (text || call.body)
		g_strv_builder_add(lines, type);
	g_auto(GStrv) headers = g_strv_builder_end(lines);

	struct http_request request = {
		.method = call.method ?: "POST",
		.url = call.url,
		.headers = (const char *const *)headers,
		.body = call.body ? call.body->str : text,
		.body_size = (int64_t)(call.body ? call.body->len : strlen(text ?: "")),
		.sink = call.sink,
		.approve = call.peer ? record_peer : NULL,
		.context = call.peer ?: call.context,
		.reply_limit_bytes = REPLY_LIMIT_BYTES,
		.cancel_fd = sandbox->cancel_fd,
		.session = call.http_session,
		.proxy_from_environment = true,
	};
	cleanup_response struct http_response response = { 0 };
	for (int tries = 1; try_once(sandbox, request, &response, error) < 0; tries++) {
		if (call.may_have_acted)
			*call.may_have_acted |= may_have_acted(&response, error);
		int64_t delay_ms = call.is_repeatable ? retry_delay_ms(sandbox, &response, error, tries) : -1;
		if (delay_ms < 0 || remote_sandbox_sleep(sandbox, delay_ms, error) < 0)
			return fail_context(error, "%s", call.action);
	}
	if (!reply)
		return 0;
	struct error reason = { 0 };
	json_auto_t *parsed =
		json_text_load(response.body->str, response.body->len, 0, JSON_TEXT_MAX_VALUES, &reason);
	if (!parsed && reason.kind == ERROR_TOO_LARGE)
		return fail(error, ERROR_UNAVAILABLE, "%s: %s", call.action, reason.message);
	if (!parsed)
		return fail(error, ERROR_UNAVAILABLE, "%s: the reply is not JSON", call.action);
	*reply = g_steal_pointer(&parsed);
	return 0;
}

int service_upload(const struct remote_sandbox *sandbox, const char *url, const char *path_field,
		   const char *file_field, const char *path, const GString *content, struct error *error)
{
	g_autofree char *boundary = g_uuid_string_random();
	g_autofree char *type = g_strconcat("multipart/form-data; boundary=", boundary, NULL);
	g_autoptr(GString) form = g_string_new(NULL);
	if (path_field)
		g_string_append_printf(form,
				       "--%s\r\nContent-Disposition: form-data; name=\"%s\"\r\n\r\n%s\r\n",
				       boundary, path_field, path);
	g_string_append_printf(form,
			       "--%s\r\nContent-Disposition: form-data; name=\"%s\"; filename=\"%s\"\r\n"
			       "Content-Type: application/octet-stream\r\n\r\n",
			       boundary, file_field, path);
	g_string_append_len(form, content->str, (gssize)content->len);
	g_string_append_printf(form, "\r\n--%s--\r\n", boundary);
	struct service_call call = { .action = "upload the drivers",
				     .url = url,
				     .headers = (const char *const *)sandbox->headers,
				     .body = form,
				     .content_type = type,
				     .is_repeatable = true };
	return service_call(sandbox, call, NULL, error);
}

const char *reply_safe_string(const json_t *reply, const char *name)
{
	const char *text = json_string_value(json_object_get(reply, name));
	bool is_plain = text && text[0] && strlen(text) <= MAX_SAFE_STRING_BYTES && !strstr(text, "..") &&
			!text[strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._~+=-")];
	return is_plain ? text : NULL;
}

void remote_sandbox_save_stderr(struct remote_sandbox *sandbox, const char *bytes, size_t size)
{
	g_autoptr(GString) all = g_string_append_len(g_string_new(sandbox->stderr_tail), bytes, (gssize)size);
	g_free(sandbox->stderr_tail);
	sandbox->stderr_tail = g_strdup(all->str + all->len - MIN(all->len, STDERR_TAIL_BYTES));
}

int fail_process_ended(const struct remote_sandbox *sandbox, struct error *error)
{
	const char *last = sandbox->stderr_tail ? strrchr(g_strchomp(sandbox->stderr_tail), '\n') : NULL;
	g_autofree char *message = sanitise_message(sandbox, last ?: sandbox->stderr_tail);
	return fail(error, ERROR_UNAVAILABLE, "Sandlot's process there ended%s%s", message[0] ? ": " : "",
		    message);
}
