/* The server's side of the Connect protocol, with JSON messages. */
#pragma once

#include "api/e2b/e2b.h"

/* A door's `reply_error`. The error of a streaming call goes in its last message, under status 200. */
void rpc_reply_error(struct http_call *call, int status, const struct error *error);

/* Replies with {}. */
int rpc_reply_empty(struct http_call *call, struct error *error);

/* Reads the next message of a streamed request, keeping what follows it in @pending. Returns 1, 0 or -1. */
int rpc_receive(struct http_call *call, GString *pending, json_t **message, struct error *error);

/* The one message of a call whose reply is a stream; or NULL. */
json_t *rpc_receive_only(struct http_call *call, struct error *error);

/* Begins the reply's stream with @first. These take over their messages. */
int rpc_begin(struct http_call *call, json_t *first, struct error *error);
int rpc_send(struct http_call *call, json_t *message, struct error *error);

/* Ends the stream: with the failure in @error if @status is -1. Returns what the handler should. */
int rpc_end(struct http_call *call, int status, struct error *error);

/* How long the caller allows the call; 0 for no limit. */
int64_t rpc_timeout_ms(const struct http_call *call);

/* How long a stream may be quiet before it needs a keepalive. */
int64_t rpc_keepalive_ms(const struct http_call *call);
