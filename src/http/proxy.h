/*
 * Passing one request to another server, and its reply back, as they stream. That server is not trusted: its
 * reply is parsed and framed anew, so it can neither hide a header from the editor nor answer a later
 * request.
 */
#pragma once

#include "http/http.h"
#include "http/transport.h"

/* Says what one server of a cluster wants of another. It is hop-by-hop, so it is never passed on. */
#define HTTP_PEER_HEADER "Sandlot-Peer"

/* Returns the value to pass on, which the proxy frees; or NULL to drop the header. */
typedef char *header_editor(void *context, const char *name, const char *value);

struct http_proxy {
	struct transport server; /* the caller closes it */
	const char *target;      /* the path and query to ask for */
	const char *added;       /* whole header lines to add to the request */

	/* Optional. Neither is shown hop-by-hop headers. */
	header_editor *edit_request, *edit_reply;

	/*
	 * Optional. If edits_type() accepts the type of a whole, uncompressed reply, edit_body() gets each
	 * piece.
	 */
	bool (*edits_type)(const char *type);
	void (*edit_body)(void *context, const char *data, size_t size, GString *edited);
	void *context;

	/*
	 * Optional. A reply with a status that it accepts is not passed on: the proxy fails with ERROR_BUSY.
	 */
	bool (*drops_status)(int status);

	/*
	 * Optional. If given, the proxy asks for keep-alive, and stores whether the connection can be reused.
	 */
	bool *is_reusable;
};

/*
 * Gives the call its reply, with any headers already added to it, or 502. A WebSocket is carried until it
 * closes. The reply's body flows only once the request's has been sent.
 */
int http_proxy(struct http_call *call, const struct http_proxy *proxy, struct error *error);

/* The second half of http_proxy(), for a request that has been sent. The fuzz target calls it by itself. */
int proxy_pass_reply(struct http_call *call, const struct http_proxy *proxy, struct error *error);

/* Whether the header is hop-by-hop: it belongs to one connection, and is never passed on. */
bool proxy_is_connection_header(const char *name);

/* Whether @name is among @names, which end with NULL, in any letter case. */
bool header_is_among(const char *name, const char *const *names);
