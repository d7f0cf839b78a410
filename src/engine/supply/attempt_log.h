/*
 * The attempts and notices that arise while a box is being made, such as a back end that was skipped. They
 * are kept until there is a run's result to report them in. Any thread may call.
 */
#pragma once

#include <stdatomic.h>

#include "engine/model/result.h"

/* Starts zeroed. */
struct attempt_log {
	atomic_uint avoided; /* a bit for each back end that the next box should avoid if it can */

	GMutex lock;
	json_t *attempts;
	char *notice;
};

void attempt_log_add(struct attempt_log *log, const char *backend, const char *method, enum outcome outcome,
		     const char *detail);
void attempt_log_add_notice(struct attempt_log *log, const char *format, ...) printf_like(2);

/* Moves the attempts and the notice to the end of @result's. */
void attempt_log_move_to(struct attempt_log *log, struct run_result *result);

/* Discards the attempts and the notice. */
void attempt_log_clear(struct attempt_log *log);
#define cleanup_attempt_log __attribute__((cleanup(attempt_log_clear)))
