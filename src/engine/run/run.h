/*
 * The record of one run in progress, whether it is a new process, a cell or a command in a persistent shell.
 * perform.h takes it through its steps.
 */
#pragma once

#include "engine/model/request.h"
#include "engine/run/relay.h"

struct run {
	const struct box_view *view;
	const struct run_request *request;
	const struct run_io *io;
	struct run_result *result;
	const char *method; /* for `attempts`; set by the executor. NULL once the last one is recorded */
	const struct language *failed_driver; /* set by the executor if the driver died before any code ran */
	GByteArray *input_copy;               /* see `struct relay` */
	char *hint_prefix;                    /* sentences from run_add_hint */
};

/*
 * Runs the code and sets the result's output, status, events and usage, with OUTCOME_TIMEOUT or
 * OUTCOME_CANCELLED where it stopped the code itself. The result's @cwd is the resolved one on entry. Sets
 * `started` once the code may have begun.
 */
typedef int run_executor(struct run *run, void *user, struct error *error);

/*
 * Adds a driver's event to the result, and passes it on to the caller if result_add_event says to. Returns
 * whether it did.
 */
bool run_add_event(const struct run *run, json_t *event, size_t size);

/*
 * Adds a sentence to the start of the run's hint, after any added earlier. It says what was done to recover,
 * or what the exit code hides.
 */
void run_add_hint(struct run *run, const char *format, ...) printf_like(2);

/* The capture that holds the run's stderr, which is that of stdout when the two are merged. */
const struct capture *run_stderr(const struct run *run);
