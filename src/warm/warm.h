/*
 * The C half of the warm Python parent: a library that the interpreter loads. docs/drivers.md has the
 * contract.
 *
 * The parent lives in the launcher's user namespace, of which every box's is a child, so it may enter them.
 */
#pragma once

#include <stddef.h>

#define WARM_EXPORT __attribute__((visibility("default")))

/* The parent's loop: forks a worker into a box for each request of the launcher. Returns only in a worker. */
WARM_EXPORT int sandlot_warm_serve(void);
/*
 * Called instead of sandlot_warm_serve by a prestarted Python, which is inside its box already and is itself
 * the worker. Greets the host.
 */
WARM_EXPORT void sandlot_warm_become_worker(void);
/* Waits up to @milliseconds for a job. Returns whether none came. */
WARM_EXPORT int sandlot_warm_is_kept_waiting(int milliseconds);
/*
 * Waits for the job and becomes it. Returns @size bytes of strings: the argument count, the arguments and the
 * environment.
 */
WARM_EXPORT const char *sandlot_warm_receive(size_t *size);
/* Tells the host that this interpreter will run the job. */
WARM_EXPORT void sandlot_warm_accept(void);
/* Tells the host that the job will start cold, and executes its program. Does not return. */
WARM_EXPORT void sandlot_warm_decline(void);
