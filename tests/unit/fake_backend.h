/*
 * A back end whose boxes are threads of the test, for the lifecycle's unit tests. A test can stall each slow
 * step, wait until something has reached it, and let it go on. A sandbox's files are one file, FAKE_CONTENT.
 */
#pragma once

#include "engine/supply/backend_list.h"

#define FAKE_CONTENT "content"

enum fake_step {
	FAKE_CREATE, /* ignores every cancellation, as a remote service's call may */
	FAKE_COPY,
	FAKE_SETTLE,
	FAKE_PROCESS, /* a process has started, and does not exit */
	FAKE_ANSWER,  /* to a request for the process list, the usage or a freeze */
	FAKE_STEP_COUNT,
};

struct fake_switches {
	atomic_bool has_packages_to_restore; /* each box has a record of packages, until one removes it */
	atomic_bool cannot_forget;
	atomic_bool cannot_create;
};

/* Opening either resets all that follows. Only the second has a `settle`, as a remote does. */
extern const struct backend_kind fake_kind, fake_settling_kind;
extern struct fake_switches fake;

void fake_stall(enum fake_step step);
void fake_release(enum fake_step step);

/* Waits, for a generous time, until @step has stalled @count callers in all. Returns whether it has. */
bool fake_await_stalled(enum fake_step step, unsigned count);

unsigned fake_live_boxes(void);
unsigned fake_processes_started(void);
