/*
 * A back end's breaker. Two failures in a row to make a box open it, so that later calls go elsewhere at
 * once. A thread then tries to make one, ever less often, and closes it on success. Any thread may call.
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

/* Told of each opening and closing. @cause is NULL for a closing. */
typedef void breaker_listener(const char *backend, const char *cause);

/* A probe's box has @limits. @listener may be NULL. */
struct breaker *breaker_new(struct backend *backend, const struct limits *limits, breaker_listener *listener);

/* Waits for a probe that is under way. Accepts NULL. */
void breaker_free(struct breaker *breaker);

/* Takes in one try to make a box: @failure is NULL for a success. Only an outage counts against it. */
void breaker_record(struct breaker *breaker, const struct error *failure);

bool breaker_is_open(struct breaker *breaker);
struct breaker_status breaker_status(struct breaker *breaker);

/* As against a request, or a key, that was refused. */
bool is_outage(const struct error *failure);
