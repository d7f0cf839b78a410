/*
 * What the files of the HTTP server share. Only they and their fuzz target include this.
 *
 * libmicrohttpd delivers a request body, and asks for a reply body, through callbacks. So that a handler can
 * instead pull the request and push the reply, it runs on a fiber of the connection's thread: when it needs
 * the client it yields, and the next callback (exchange.c) resumes it. No second thread or lock is involved.
 */
#pragma once

#include <microhttpd.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/reservation.h"
#include "http/fiber.h"
#include "http/server.h"

/* One client's TCP connection. The sweeper thread reads the atomic fields. */
struct connection {
	struct connection_table *table;
	const struct http_server_options *options; /* with the defaults filled in */
	struct MHD_Connection *mhd;
	int fd;
	bool over_limit;
	char *target;                /* of the request being read, before libmicrohttpd decodes it */
	struct fiber *fiber;         /* made by the first request */
	_Atomic int64_t deadline_us; /* when the server hangs up, however steadily bytes trickle in */

	/* How long the client may send or read nothing while a request waits for it; otherwise 0. */
	_Atomic unsigned stall_timeout_s;
	_Atomic int64_t waiting_since_us;
};

/* How long a stopping server waits for a call. */
enum stop_wait {
	WAIT_NOTHING,
	WAIT_LAST_REPLY, /* only in http_server_stop(), once the sandboxes have been ended */
	WAIT_GRACE,      /* for the whole grace period, in http_server_drain() */
	STOP_WAIT_COUNT,
};

/* One request and its reply. */
struct http_call {
	enum stop_wait stop_wait;
	struct connection *connection;
	int64_t started_us;
	unsigned stall_timeout_s;
	bool server_stopping;
	bool started; /* the fiber has been given this call */
	bool gone;    /* libmicrohttpd is done with the request, so yielding is no longer possible */
	bool failed;
	bool admitted;

	char *method;
	bool is_http_1_0;
	bool bad_request_line, has_folded_header;
	GArray *headers, *query, *params; /* of struct http_field */
	const struct http_door *door;
	const struct http_route *route;
	void *caller;
	GDestroyNotify destroy_caller;
	struct reservation handler_memory, reply_memory;

	struct {
		int64_t size, received;
		const void *piece;
		size_t piece_size;
		bool ended, refused;
		GBytes *peeked;
		bool rewound; /* @peeked is the next piece */
	} body;

	struct {
		int status, error_status;
		GArray *headers;
		char *type;
		GBytes *bytes;
		bool sent_early;
		bool upgraded; /* the connection no longer speaks HTTP */
	} reply;

	struct {
		bool begun, flowing;
		int64_t size, written;
		const char *pending;
		size_t pending_size;
	} stream;
};

static inline int fail_client_gone(struct error *error)
{
	return fail(error, ERROR_CANCELLED, "the client has gone");
}

static inline void connection_expect_progress(struct connection *connection)
{
	connection->deadline_us = deadline_after_ms((int64_t)connection->options->idle_timeout_s * 1000);
}

/* connections.c: the table of a server's connections. @options must outlive it. */
struct connection_table *connection_table_new(const struct http_server_options *options);
int connection_table_start_sweeper(struct connection_table *table, struct error *error);
void connection_table_on_change(void *table, struct MHD_Connection *mhd, void **slot,
				enum MHD_ConnectionNotificationCode code); /* libmicrohttpd's callback */

/*
 * connections.c: the steps of stopping, in order. The first waits for the calls of WAIT_GRACE. The second
 * waits for those of WAIT_LAST_REPLY, hangs up on every client, and joins the sweeper. The third must follow
 * the end of libmicrohttpd's threads.
 */
void connection_table_drain(struct connection_table *table, int64_t deadline_us);
void connection_table_hang_up(struct connection_table *table, int64_t deadline_us);
void connection_table_free(struct connection_table *table);

/* connections.c: sets how long a stopping server waits for @call. False once the server is stopping. */
bool connection_count_call(struct http_call *call, enum stop_wait wait);

/* connections.c: the connection's socket, for I/O that bypasses libmicrohttpd, which still owns it. */
struct transport connection_transport(const struct connection *connection);

/* exchange.c: libmicrohttpd's callbacks. */
void *exchange_on_target(void *unused, const char *target, struct MHD_Connection *mhd);
enum MHD_Result exchange_on_request(void *unused, struct MHD_Connection *mhd, const char *url,
				    const char *method, const char *version, const char *data, size_t *size,
				    void **slot);
void exchange_on_completed(void *unused, struct MHD_Connection *mhd, void **slot,
			   enum MHD_RequestTerminationCode code);

/* early_reply.c: a reply while the client is still sending, after which the connection must close. */
void early_reply_send(struct http_call *call);
void early_reply_linger(const struct connection *connection);

/* request.c */
struct http_call *call_new(struct connection *connection, const char *method);
void call_free(struct http_call *call);
int call_parse_query(struct http_call *call, struct error *error);
GArray *http_fields_new(void);
void http_fields_add(GArray *fields, char *name, char *value); /* takes over both strings */
const char *http_fields_find(const GArray *fields, const char *name,
			     int (*compare)(const char *, const char *));
bool is_token(const char *text);

/* guard.c */
int64_t guard_body_size(const struct http_call *call); /* unknown when the framing is in doubt */
int guard_request(struct http_call *call, struct error *error);
int guard_host_and_origin(const struct http_call *call, struct error *error);

/* route.c: finds the handler, runs it, and leaves a reply or a finished stream in @call. */
void route_serve(void *argument); /* the call */

/* body.c */
int body_discard(struct http_call *call, struct error *error);
void body_discard_if_short(struct http_call *call);

/* reply.c */
void reply_set(struct http_call *call, int status, const char *type, GBytes *bytes); /* takes over @bytes */
void reply_error(struct http_call *call, const struct error *error);
