/*
 * Calling the operator's model, at an endpoint for OpenAI's chat completions. The host makes the request, not
 * the sandbox.
 */
#pragma once

#include "engine/run/run.h"

struct chat {
	const struct run *run; /* whose caller may cancel the wait, and is told of retries */
	json_t *messages;
	int64_t deadline_us;
	int64_t timeout_ms; /* for one try */
	bool was_truncated; /* the endpoint stopped the model before it had finished its latest message */
};

/* Takes over @content. */
void chat_add(struct chat *chat, const char *role, json_t *content);

/*
 * Adds the model's next message to the chat, and returns its text. NULL comes with ERROR_TIMEOUT at the
 * deadline, ERROR_CANCELLED, or ERROR_UNAVAILABLE once retries are of no more use.
 */
const char *chat_complete(struct chat *chat, struct error *error);

/* Tells the caller of progress. It is passed on as stderr, but is no part of the result. */
void chat_report_progress(const struct chat *chat, const char *format, ...) printf_like(2);
