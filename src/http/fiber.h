/* A second stack for one thread, on which a function can pause. Only that thread may run it. */
#pragma once

#include <stdbool.h>

struct fiber;

/* NULL when there is no memory for the stack. */
struct fiber *fiber_new(void);

/* The fiber must not be busy. Any thread may free it. Accepts NULL. */
void fiber_free(struct fiber *fiber);

/* Both return when the function yields or returns. */
void fiber_start(struct fiber *fiber, void (*function)(void *), void *argument);
void fiber_resume(struct fiber *fiber);

void fiber_yield(struct fiber *fiber);

/* Whether a function was started and has yet to return. */
bool fiber_is_busy(const struct fiber *fiber);
