/*
 * Starting a process in a box: warm (forked from a warm parent) if it can be, else cold (executed by the
 * guest).
 */
#pragma once

#include "backend/process.h"
#include "engine/box/box_view.h"
#include "engine/model/result.h"

struct launch {
	struct job job;
	struct frame_fds fds; /* borrowed; as for process_spawn */
	int64_t timeout_ms;
	bool may_start_warm; /* the job is one of the Python driver's */
	enum warm_flavour flavour;
};

/*
 * A failed warm start is added to @result's attempts. If this fails with anything but ERROR_TIMEOUT, no code
 * ran.
 */
int launch_process(const struct box_view *view, const struct launch *launch, struct process *process,
		   struct run_result *result, struct error *error);

/* The warm parent that suits @code. */
enum warm_flavour launch_flavour(const struct box_view *view, GBytes *code);

/* Fails, naming the package, if a program that @language needs is absent. */
int launch_check_language(const struct box_view *view, const struct language *language, struct error *error);
