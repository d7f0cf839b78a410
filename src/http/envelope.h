/*
 * The framing of the Connect protocol's streams, with JSON messages: a byte of flags, a length of four bytes
 * in network order, then the message. Requests and replies are framed alike.
 */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

#define ENVELOPE_CONTENT_TYPE "application/connect+json"

/* Appends @message to @out. The @last of a reply is {}, or {"error": {"code", "message"}}. */
void envelope_append(GString *out, const json_t *message, bool last);

/*
 * Removes the first message from @in, to which the caller appends bytes as they arrive. Returns 1 with
 * *@message, which the caller owns, and *@last set; 0 if more bytes are needed; or -1 if the message is
 * compressed, is not JSON, or is longer than @limit_bytes.
 */
int envelope_take(GString *in, size_t limit_bytes, json_t **message, bool *last, struct error *error);
