/* What happened on the way to a box, kept until a run's result can tell it. Any thread may call. */
#pragma once

#include <stdatomic.h>

#include "engine/model/result.h"

/* It starts zeroed. */
struct trail {
	atomic_uint shunned; /* a bit for each lane that the next box should avoid if it can */

	GMutex lock;
	json_t *attempts;
	char *notice;
};

void trail_add_attempt(struct trail *trail, const char *backend, const char *method, enum outcome outcome,
		       const char *detail);
void trail_add_notice(struct trail *trail, const char *format, ...) printf_like(2);

/* Moves the attempts and the notice to the end of @result's. */
void trail_tell(struct trail *trail, struct run_result *result);

/* Forgets what has not been told. */
void trail_clear(struct trail *trail);
#define cleanup_trail __attribute__((cleanup(trail_clear)))
