#include "engine/agent/chat.h"

#include <stdarg.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "http/client.h"
#include "util/json_text.h"

#define COMPLETIONS "/chat/completions"

enum {
	MAX_TRIES = 5,
	FIRST_PAUSE_MS = 250,
	MAX_PAUSE_S = 60,
	REPLY_LIMIT_BYTES = 1 << 20
};

void chat_add(struct chat *chat, const char *role, json_t *content)
{
	json_array_append_new(chat->messages, json_pack("{ss so}", "role", role, "content", content));
}

void chat_report_progress(const struct chat *chat, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	const struct run_io *io = chat->run->io;
	if (io->on_output)
		io->on_output(io->user, STREAM_STDERR, text, strlen(text));
}

/*
 * Waits until @fd, which may be -1, is readable, or until @until_us. Keeps the caller's connection alive
 * meanwhile. Fails if the caller cancels, the box ends or the task's time is up.
 */
static int wait_cancellably(const struct chat *chat, int fd, int64_t until_us, struct error *error)
{
	struct relay relay = relay_new(chat->run->io, chat->run->result, (int[]){ -1, -1 }, -1, NULL);
	const int watched[] = { fd, chat->run->view->box->control_fd };
	struct run_control control;
	int event;
	do
		event = relay_wait(&relay, watched, G_N_ELEMENTS(watched), MIN(until_us, chat->deadline_us),
				   &control);
	while (event == RELAY_CONTROL && control.kind == RUN_CONTROL_RESIZE);
	if (event == RELAY_CONTROL)
		return fail(error, ERROR_CANCELLED, "the caller has gone");
	if (event > 0)
		return fail(error, ERROR_UNAVAILABLE, "the sandbox has died");
	return clock_now_us() < chat->deadline_us ? 0 : fail(error, ERROR_TIMEOUT, "the time is up");
}

/*
 * One HTTP request, made on a thread of its own. The request's `cancel_fd` works both ways: that thread
 * writes to it when it has finished, and the run's thread writes to it to cancel.
 */
struct exchange {
	struct http_request request;
	struct http_response *response;
	int status;
	struct error error;
};

static void *perform_exchange(void *user)
{
	struct exchange *exchange = user;
	exchange->status = http_fetch(&exchange->request, exchange->response, &exchange->error);
	eventfd_write(exchange->request.cancel_fd, 1);
	return NULL;
}

/* A base address may have a query, as Azure's has. */
static char *completions_url(const char *base)
{
	const char *query = base + strcspn(base, "?");
	g_autoptr(GString) url = g_string_new_len(base, query - base);
	while (g_str_has_suffix(url->str, "/"))
		g_string_truncate(url, url->len - 1);
	return g_strconcat(url->str, g_str_has_suffix(url->str, COMPLETIONS) ? "" : COMPLETIONS, query, NULL);
}

static int refuse_reply(const struct error *reason, struct error *error)
{
	return fail(error, ERROR_UNAVAILABLE, "the model's reply was refused: %s", reason->message);
}

/* Returns 1 with a response, or 0 with the transport's error. */
static int post_messages(const struct chat *chat, struct http_response *response, struct error *error)
{
	const struct model *model = &chat->run->view->run_settings->model;
	g_autofree char *url = completions_url(model->url);
	g_autofree char *authorization =
		model->key ? g_strconcat("Authorization: Bearer ", model->key, NULL) : NULL;
	g_autoptr(json_t) body = json_pack("{ss* sO}", "model", model->name, "messages", chat->messages);
	g_autoptr(GString) text = json_to_line(body);
	cleanup_fd int ended_fd = eventfd(0, EFD_CLOEXEC);
	if (ended_fd < 0)
		return fail_errno(error, "wait for the model");

	const char *headers[] = { "Content-Type: application/json", authorization, NULL };
	struct exchange exchange = {
		{ "POST", url, headers, .body = text->str, .body_size = (int64_t)text->len,
		  .reply_limit_bytes = REPLY_LIMIT_BYTES, .deadline_us = deadline_after_ms(chat->timeout_ms),
		  .cancel_fd = ended_fd, .proxy_from_environment = true },
		response,
	};
	GThread *thread = g_thread_try_new("model", perform_exchange, &exchange, NULL);
	if (!thread)
		return fail(error, ERROR_UNAVAILABLE, "the host has no thread to spare");
	int status = wait_cancellably(chat, ended_fd, NO_DEADLINE, error);
	eventfd_write(ended_fd, 1);
	g_thread_join(thread);
	if (status < 0 || exchange.status == 0)
		return status < 0 ? -1 : 1;
	/* Asking again would most likely get the same reply. */
	if (exchange.error.kind == ERROR_TOO_LARGE)
		return refuse_reply(&exchange.error, error);
	*error = exchange.error;
	return 0;
}

/* An endpoint may quote the key that it refuses. */
static void describe_refusal(const struct chat *chat, const struct http_response *response,
			     struct error *error)
{
	const char *key = chat->run->view->run_settings->model.key;
	g_autoptr(json_t) body = json_text_load(response->body->str, response->body->len, 0,
						JSON_TEXT_MAX_VALUES, &(struct error){ 0 });
	const char *message = json_string_value(json_object_get(json_object_get(body, "error"), "message"));
	g_autoptr(GString) detail = g_string_new(message ?: response->body->str);
	if (key)
		g_string_replace(detail, key, "[the key]", 0);
	bool is_about_key = response->status == 401 || response->status == 403;
	error_set(error, ERROR_UNAVAILABLE, "it answered %d%s: %.300s", response->status,
		  is_about_key ? " (check SANDLOT_MODEL_KEY)" : "", g_strdelimit(detail->str, "\r\n", ' '));
}

static void append_text(GString *text, const json_t *string)
{
	if (!json_is_string(string))
		return;
	/* This replaces any NUL, which would hide the rest of the message. */
	g_autofree char *part =
		g_utf8_make_valid(json_string_value(string), (gssize)json_string_length(string));
	/* Parts may be cut in mid-sentence, but a fence needs a line of its own. */
	bool meets_fence = g_str_has_prefix(part, "```") || g_str_has_suffix(text->str, "\n```");
	if (meets_fence && text->len > 0 && text->str[text->len - 1] != '\n')
		g_string_append_c(text, '\n');
	g_string_append(text, part);
}

/* `content` is a string, null, or a list of parts, of which some may be reasoning. */
static json_t *text_of_message(const json_t *message)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const json_t *content = json_object_get(message, "content");
	append_text(text, content);
	for (size_t i = 0; i < json_array_size(content); i++) {
		const json_t *part = json_array_get(content, i);
		const char *type = json_string_value(json_object_get(part, "type")) ?: "text";
		if (g_str_equal(type, "text") || g_str_equal(type, "output_text"))
			append_text(text, json_object_get(part, "text") ?: part);
	}
	/* Many endpoints refuse a chat that holds an empty message, or two of the user's in a row. */
	return json_string(text->str[strspn(text->str, " \t\r\n")] ? text->str : "(no reply)");
}

static const char *read_completion(struct chat *chat, const struct http_response *response,
				   struct error *error)
{
	struct error fault = { 0 };
	g_autoptr(json_t) body = json_text_load(response->body->str, response->body->len, JSON_ALLOW_NUL,
						JSON_TEXT_MAX_VALUES, &fault);
	if (!body && fault.kind == ERROR_TOO_LARGE) {
		refuse_reply(&fault, error);
		return NULL;
	}
	const json_t *choice = json_array_get(json_object_get(body, "choices"), 0);
	const json_t *message = json_object_get(choice, "message");
	if (!json_is_object(message)) {
		error_set(error, ERROR_UNAVAILABLE,
			  "the model's endpoint answered with no chat completion; check --model-url");
		return NULL;
	}
	const char *reason = json_string_value(json_object_get(choice, "finish_reason")) ?: "";
	chat->was_truncated =
		g_strv_contains((const char *[]){ "length", "model_length", "content_filter", NULL }, reason);
	json_t *content = text_of_message(message);
	chat_add(chat, "assistant", content);
	return json_string_value(content);
}

static int64_t pause_before(int next_try, const struct http_response *response)
{
	const char *asked = response->headers ? g_hash_table_lookup(response->headers, "retry-after") : NULL;
	guint64 asked_s = asked ? g_ascii_strtoull(asked, NULL, 10) : 0;
	return MAX(FIRST_PAUSE_MS << (next_try - 2), (int64_t)MIN(asked_s, MAX_PAUSE_S) * 1000);
}

static bool is_transient(int status)
{
	return status == 408 || status == 429 || (status >= 500 && status != 501);
}

const char *chat_complete(struct chat *chat, struct error *error)
{
	for (int tries = 1;; tries++) {
		cleanup_response struct http_response response = { 0 };
		int answered = post_messages(chat, &response, error);
		if (answered < 0)
			return NULL;
		if (answered && response.status == 200)
			return read_completion(chat, &response, error);
		if (answered)
			describe_refusal(chat, &response, error);
		if (tries == MAX_TRIES || (answered && !is_transient(response.status))) {
			error->kind = ERROR_UNAVAILABLE;
			error_add_context(error, "the model could not be asked");
			return NULL;
		}
		chat_report_progress(chat, "[agent] asking the model again: %s\n", error->message);
		if (wait_cancellably(chat, -1, deadline_after_ms(pause_before(tries + 1, &response)), error) <
		    0)
			return NULL;
	}
}
