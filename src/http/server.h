/* The HTTP/1.1 server: a thread per connection, which runs the handlers of http/http.h. */
#pragma once

#include "http/http.h"
#include "http/transport.h"

#define HTTP_DEFAULT_MAX_CONNECTIONS 4096
#define HTTP_DEFAULT_IDLE_TIMEOUT_S 120
#define HTTP_DEFAULT_STALL_TIMEOUT_S 60

/* The status recorded when the client left before any reply. */
#define HTTP_STATUS_CLIENT_GONE 499

/* A finished request. The method and pattern come from a fixed set, so they are safe as metric labels. */
struct http_record {
	const char *method;  /* "OTHER" for an unusual one */
	const char *pattern; /* "" when no route matched */
	int status;
	int64_t duration_us;
};

/* Zero means the default. Lists end with NULL. All that is pointed to must outlive the server. */
struct http_server_options {
	const char *listen; /* HOST:PORT or [IPV6]:PORT; port 0 picks a free one */
	const struct http_door *const *doors;

	/*
	 * Against DNS rebinding, Host must be an IP address, localhost or a name under it, the name listened
	 * on, or one of these: "name", "*.suffix" or "*".
	 */
	const char *const *allowed_hosts;

	/* An Origin must name the request's own Host, or be one of these, such as "https://app.example". */
	const char *const *allowed_origins;

	const char *tls_certificate_file; /* PEM; both or neither */
	const char *tls_key_file;
	const struct tls_psk *tls_psk; /* in place of those: only a client that has this key can connect */

	/* Time spent in a handler counts against neither timeout. */
	unsigned idle_timeout_s;  /* from connecting, or the last reply, until a request's headers are in */
	unsigned stall_timeout_s; /* without progress while the client sends a body or reads a reply */
	unsigned max_connections; /* further ones get 429, or in a flood are closed unanswered */

	/* Called on the connection's thread, except for requests too malformed to parse. */
	void (*on_request)(void *context, const struct http_record *record);
	void *context;

	/*
	 * Optional: answers each request that has a route, in place of http_serve(). @routing is the handler
	 * that the door's routing table has for the request, or NULL.
	 */
	int (*intercept)(struct http_call *call, http_handler *routing, struct error *error);
	void *interceptor_context; /* for http_interceptor_context() */
};

struct http_server;

/*
 * Returns a server that is already answering, or NULL with @error set. Each connection takes a descriptor,
 * so raise RLIMIT_NOFILE first; its threads inherit the signal mask, so block signals first.
 */
struct http_server *http_server_start(const struct http_server_options *options, struct error *error);

const char *http_server_url(const struct http_server *server); /* such as "http://[::1]:7420" */

/*
 * Stops listening, and waits until @deadline_us for the requests under way to finish. Any that are left keep
 * running. Not to be called from a handler. Accepts NULL.
 */
void http_server_drain(struct http_server *server, int64_t deadline_us);

/*
 * Drains @server for @grace_ms, in which it also waits for the calls of http_await_last_reply(). Then hangs
 * up on the rest, waits for their handlers to return, and frees the server. Accepts NULL.
 */
void http_server_stop(struct http_server *server, int64_t grace_ms);
