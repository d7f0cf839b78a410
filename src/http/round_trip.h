/*
 * One request and its whole reply, on a connection that the caller keeps. libcurl cannot use an existing
 * connection: version 7.88 connects it again, to the URL's address, even when told that it is connected.
 */
#pragma once

#include "http/http.h"
#include "http/transport.h"

struct round_trip {
	const char *method, *target;
	const char *headers; /* whole lines, Host among them */
	const void *body;
	size_t body_size;
	size_t reply_limit_bytes;
	int64_t deadline_us; /* of base/clock.h */

	/* Of the reply: */
	int status;
	bool is_reusable; /* the connection can take another request */
};

/* Returns the reply's body, whatever its status; or NULL. */
GString *round_trip_run(struct round_trip *trip, const struct transport *server, struct error *error);
