/* What every run has in common, whether it is a fresh process, a cell or a command in a live shell. */
#pragma once

#include "engine/model/request.h"
#include "engine/run/relay.h"

struct run {
	const struct box_view *view;
	const struct run_request *request;
	const struct run_io *io;
	struct run_result *result;
	const char *method; /* for `attempts`; set by the executor. NULL once the last one is recorded */
	const struct language *failed_driver; /* set by the executor if that ended before any code ran */
	GByteArray *input_copy;               /* as a relay's */
	char *hint_prefix;                    /* on what was done to recover, for the hint */
};

/*
 * Runs the code and sets the result's output, status, events and usage, with OUTCOME_TIMEOUT or
 * OUTCOME_CANCELLED where it stopped the code itself. The result's @cwd is the resolved one on entry. Sets
 * `started` once it has.
 */
typedef int run_executor(struct run *run, void *user, struct error *error);

/*
 * Takes a driver's event into the result, and passes it to the caller. False if it is of no type that results
 * hold.
 */
bool run_add_event(const struct run *run, json_t *event, size_t size);

/* Adds a sentence to the hint that the run will have. */
void run_add_hint(struct run *run, const char *format, ...) printf_like(2);

/* The capture that holds the run's stderr, which is that of stdout when the two are merged. */
const struct capture *run_stderr(const struct run *run);
