/* What happened on the way to a box, kept until a run's result can tell it. Any thread may call. */
#pragma once

#include <stdatomic.h>

#include "engine/model/result.h"

/* It starts zeroed. */
struct attempt_log {
	atomic_uint avoided; /* a bit for each lane that the next box should avoid if it can */

	GMutex lock;
	json_t *attempts;
	char *notice;
};

void attempt_log_add(struct attempt_log *log, const char *backend, const char *method, enum outcome outcome,
		     const char *detail);
void attempt_log_add_notice(struct attempt_log *log, const char *format, ...) printf_like(2);

/* Moves the attempts and the notice to the end of @result's. */
void attempt_log_move_to(struct attempt_log *log, struct run_result *result);

/* Forgets what has not been told. */
void attempt_log_clear(struct attempt_log *log);
#define cleanup_attempt_log __attribute__((cleanup(attempt_log_clear)))
