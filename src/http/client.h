/* The HTTP client. A request blocks, and shares nothing unless it has a session, so any thread may call. */
#pragma once

#include <sys/socket.h>

#include "http/http.h"

#define HTTP_DEFAULT_REPLY_LIMIT_BYTES ((size_t)16 * 1024 * 1024)

/* Keeps connections open between consecutive requests. One thread at a time may use it. */
struct http_session;
struct http_session *http_session_new(void);
void http_session_free(struct http_session *session);

/* Zero means none, or the default; descriptor 0 therefore cannot be used. */
struct http_request {
	const char *method;         /* GET by default */
	const char *url;            /* http or https */
	const char *const *headers; /* each "Name: value"; ends with NULL */

	const void *body;  /* the body is either in memory, */
	int body_fd;       /* or read from here, at its current offset; the caller closes it */
	int64_t body_size; /* HTTP_SIZE_UNKNOWN sends a descriptor to its end, chunked */

	/*
	 * Gets the body of a 2xx reply as it arrives, with the status and headers already in the response;
	 * its error ends the request. Any other body is kept in the response, up to the limit.
	 */
	http_sink *sink;
	size_t reply_limit_bytes;

	/* Called before each connection. Its error becomes the request's, unless another address answers. */
	int (*approve)(void *context, const struct sockaddr *address, struct error *error);
	void *context; /* for sink() and approve() */

	int64_t deadline_us; /* of base/clock.h, for the whole exchange */
	int cancel_fd;       /* ends the request when readable or hung up; http_hangup_fd() will do */

	struct http_session *session; /* holds the connection open for the next request */

	bool decompress;             /* offers compression, and undoes it */
	bool proxy_from_environment; /* approve() then sees the proxy's address, not the origin's */
	const char *ca_file;         /* certificates to trust instead of the system's; or a hashed folder */
};

struct http_response {
	int status;
	GHashTable *headers; /* by lower-case name; repeats are joined with ", " */
	GString *body;
};

void http_response_clear(struct http_response *response);
#define cleanup_response __attribute__((__cleanup__(http_response_clear)))

/*
 * Returns 0 when a whole reply has arrived, whatever its status: no redirect is followed. Else -1, with
 * ERROR_UNAVAILABLE if the peer was at fault. error->number is then ENOTCONN if none of the request was sent.
 * @response must start zeroed, and be cleared whatever the result.
 */
int http_fetch(const struct http_request *request, struct http_response *response, struct error *error);

/* Gets one server-sent event, whose name is "message" if it has none. Its error ends the request. */
typedef int http_event_handler(void *context, const char *name, const char *data, struct error *error);

/*
 * As http_fetch(), but reads a 2xx body as server-sent events, each at most the reply limit in size.
 * @handler gets the request's context, and the request's sink is not used.
 */
int http_fetch_events(const struct http_request *request, http_event_handler *handler,
		      struct http_response *response, struct error *error);
