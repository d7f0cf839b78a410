/*
 * What a door needs to answer HTTP. A handler is straight-line code that may block for as long as it
 * likes: it reads the request, then gives one reply or writes one stream.
 *
 * A call belongs to its connection's thread: use it only there, and only until the handler returns.
 * Strings that it hands out live as long as it does. Functions returning int give 0, or -1 with @error set;
 * ERROR_CANCELLED means that the client has gone. A handler has 1 MiB of stack.
 */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define HTTP_SIZE_UNKNOWN ((int64_t)-1)

struct http_call;
struct transport;

/*
 * Returning 0 sends the reply (204 if none was given) or ends the stream. Returning -1 sends @error in
 * place of any reply; once a stream has begun, it drops the connection without the final chunk.
 */
typedef int http_handler(struct http_call *call, struct error *error);

/*
 * In a pattern, "{name}" stands for one non-empty segment and a final "{name...}" for all that remain.
 * The path is split before it is decoded, so %2F stays inside its segment. One trailing slash is ignored.
 * The first route that matches wins; a GET route also answers HEAD.
 */
struct http_route {
	const char *method;
	const char *pattern;
	http_handler *handler;
	http_handler
		*before_reply; /* optional: runs once @handler has succeeded, which must not have streamed */
};

struct http_door {
	const struct http_route *routes; /* whole paths; ends with { 0 } */
	void *context;                   /* for http_context() */
	http_handler *admit;             /* optional: runs before each of the handlers, to authenticate */

	/* Optional: gives the reply for an error, with any status. The message is valid UTF-8. */
	void (*reply_error)(struct http_call *call, int status, const struct error *error);

	/*
	 * Optional, such as "/api". For a path with no route, the door with the longest prefix formats the
	 * error.
	 */
	const char *prefix;

	/*
	 * Optional: claims a request, by its Host or its target, for @claimed, ahead of every route. Such a
	 * request is not held to the allowed hosts and origins, so the handler must authenticate it. Its path
	 * and query are left unparsed.
	 */
	bool (*claims)(void *context, const char *host, const char *target);
	struct http_route claimed; /* its pattern is not matched; it labels the struct http_record */

	/*
	 * Optional, and used only by a server that has an interceptor: handlers that decide which server of a
	 * cluster answers. The first row that matches a routed request is used; its method may be "*", and
	 * the names in its pattern are added to the route's. A claimed request uses the row with the pattern
	 * of @claimed.
	 */
	const struct http_route *routing;
};

/*
 * For interceptors and routing handlers. Both run the door's admit(), unless it has already passed;
 * http_serve() then runs the route's handler.
 */
int http_admit(struct http_call *call, struct error *error);
int http_serve(struct http_call *call, struct error *error);

/* The context of the server's interceptor, or NULL. */
void *http_interceptor_context(const struct http_call *call);

/* The request */

void *http_context(const struct http_call *call);
const char *http_method(const struct http_call *call);
const char *http_target(const struct http_call *call); /* path and query as sent; may hold secrets */
bool http_is_tls(const struct http_call *call);        /* with a certificate, as an https address implies */

/* The Host in lower case and without its port, which the caller frees; NULL if it is missing or malformed. */
char *http_host(const struct http_call *call);

/*
 * Each gives the first value, or NULL. Path and query values are decoded ('+' is a space in a query) and
 * need not be UTF-8. A request with %00 or a malformed escape never reaches a handler.
 */
const char *http_param(const struct http_call *call, const char *name);
const char *http_query(const struct http_call *call, const char *name);
const char *http_header(const struct http_call *call, const char *name); /* in any letter case */

struct http_field {
	char *name;
	char *value;
};

/* Every pair in the order sent, repeats included, ending with a NULL name. */
const struct http_field *http_query_fields(const struct http_call *call);
const struct http_field *http_header_fields(const struct http_call *call);

/* A slot for what admit() learned. @destroy, if given, runs when the call ends or the slot is set again. */
void http_set_caller(struct http_call *call, void *caller, GDestroyNotify destroy);
void *http_caller(const struct http_call *call);

/*
 * Poll this for POLLRDHUP: it fires when the client closes its side or a stopping server gives up
 * waiting. Never read, write or close it.
 */
int http_hangup_fd(const struct http_call *call);

/* Changes, for this call, how long the client may stall while sending or reading; 0 is for ever. */
void http_set_stall_timeout(struct http_call *call, unsigned timeout_s);

/* For a call that never ends by itself: a stopping server hangs up on it without waiting. */
void http_forgo_grace(struct http_call *call);

/*
 * For a call that ends when its sandbox does. http_server_drain() does not wait for it, but
 * http_server_stop() does, so that it can tell the client of that end.
 */
void http_await_last_reply(struct http_call *call);

/*
 * Reserves buffer memory (base/reservation.h) for a handler that holds @bytes in all, until the call ends.
 * The functions below that return a whole body do so themselves.
 */
int http_reserve(struct http_call *call, size_t bytes, struct error *error);

/* The body. It is read on demand, once, and only before the reply; it is fine to leave it unread. */

int64_t http_body_size(const struct http_call *call); /* HTTP_SIZE_UNKNOWN when chunked */

/*
 * Waits for the next piece, which is valid until @call is next read or replied to, and returns its size.
 * Returns 0 only once the whole body has arrived: an upload cut short is -1.
 */
ssize_t http_body_next(struct http_call *call, const void **data, struct error *error);

typedef int http_sink(void *context, const void *data, size_t size, struct error *error);

/* These fail with ERROR_TOO_LARGE as soon as the body is known to pass @limit_bytes. */
int http_body_to_sink(struct http_call *call, int64_t limit_bytes, http_sink *sink, void *context,
		      struct error *error);

/* The caller owns the result, which a NUL follows; NULL on failure. */
GBytes *http_body_bytes(struct http_call *call, int64_t limit_bytes, struct error *error);

/* As http_body_bytes(), but the call owns the result, and the body can be read again after each peek. */
GBytes *http_body_peek(struct http_call *call, int64_t limit_bytes, struct error *error);

/* As json_text_parse(), and reserves for both the text and the result. */
json_t *http_parse_json(struct http_call *call, const char *text, size_t size, struct error *error);

/*
 * As http_parse_json(), for the body. An empty one reads as {}. The caller owns the result; NULL on failure.
 */
json_t *http_body_json(struct http_call *call, int64_t limit_bytes, struct error *error);

/* The reply */

/* Whether some of the reply has been sent, so that no other can be given. */
bool http_reply_has_begun(const struct http_call *call);

/*
 * Adds a header to the coming reply, even if that is an error. Refuses control characters and empty values.
 */
int http_reply_header(struct http_call *call, const char *name, const char *value, struct error *error);

/* Copies @data. @type may be NULL. Returns 0, for `return http_reply(…)`. */
int http_reply(struct http_call *call, int status, const char *type, const void *data, size_t size);

/*
 * Takes over @body. A NULL one, as from a failed json_pack(), is an internal error. A GET, which can be sent
 * again, fails if there is no buffer memory for its reply.
 */
int http_reply_json(struct http_call *call, int status, json_t *body, struct error *error);

/*
 * Sends the headers now. @size is normally HTTP_SIZE_UNKNOWN. For a HEAD request that completes the reply, so
 * the stream acts as if the client had gone.
 */
int http_stream_begin(struct http_call *call, int status, const char *type, int64_t size,
		      struct error *error);

/* Sends @data now, blocking while the client is slow. */
int http_stream_write(struct http_call *call, const void *data, size_t size, struct error *error);

/*
 * Answers 101, with the headers added so far, and sends @first. Then carries bytes both ways between the
 * client and @server until either closes. The request must have no body.
 */
int http_upgrade_to_socket(struct http_call *call, const struct transport *server, const void *first,
			   size_t size, struct error *error);

/* Server-sent events. @name may be NULL; @data may have several lines, and CR ends one as LF does. */
int http_events_begin(struct http_call *call, struct error *error);
int http_events_send(struct http_call *call, const char *name, const char *data, struct error *error);
int http_events_keep_alive(struct http_call *call, struct error *error);

/*
 * Errors. Without a door's reply_error() the body is {"error": {"code", "message"}}. A 429 carries
 * Retry-After.
 */

int http_status_of(enum error_kind kind);
const char *http_error_code(int status); /* such as "not_found" */

/* Picks a status that no kind maps to, such as 401, for the error about to be returned. Returns -1. */
int http_fail_with(struct http_call *call, int status);
