/*
 * A back end's circuit breaker. It opens after two failures in a row to make a box, so that later calls go to
 * another back end at once. A thread then probes by making a box, ever less often, and closes the breaker on
 * success. Any thread may call.
 */
#pragma once

#include "backend/backend.h"

struct breaker;

struct breaker_status {
	bool is_open;
	bool key_refused; /* by the latest try */
	unsigned failures_in_a_row;
	uint64_t created, failures, openings;
	struct error latest; /* the latest try's; its message is empty after a success */
};

/* Called, with the breaker's lock held, at each opening and closing. @cause is NULL for a closing. */
typedef void breaker_listener(const char *backend, const char *cause);

/* A probe's box has @limits. @listener may be NULL. */
struct breaker *breaker_new(struct backend *backend, const struct limits *limits, breaker_listener *listener);

/* Waits for a probe that is under way. Accepts NULL. */
void breaker_free(struct breaker *breaker);

/* Records one try to make a box: @failure is NULL for a success. Only outages count as failures. */
void breaker_record(struct breaker *breaker, const struct error *failure);

bool breaker_is_open(struct breaker *breaker);
struct breaker_status breaker_status(struct breaker *breaker);

/* Whether the back end itself failed, as opposed to refusing a request or a key. */
bool is_outage(const struct error *failure);
