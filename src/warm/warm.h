/*
 * The C half of the warm Python parent: a library that the interpreter loads. docs/drivers.md has the
 * contract.
 *
 * The parent lives in the launcher's user namespace, of which every sandbox's is a child, so it may enter
 * them.
 */
#pragma once

#include <stddef.h>

#define WARM_EXPORT __attribute__((visibility("default")))

WARM_EXPORT int sandlot_warm_serve(void);
/* Instead of that, in a Python that was started inside its sandbox: it is the worker itself. */
WARM_EXPORT void sandlot_warm_stand_by(void);
/* Whether that long passes with no job for the worker. */
WARM_EXPORT int sandlot_warm_is_kept_waiting(int milliseconds);
WARM_EXPORT const char *sandlot_warm_receive(size_t *size);
WARM_EXPORT void sandlot_warm_accept(void);
WARM_EXPORT void sandlot_warm_decline(void);
