#include "http/fiber.h"

#include <glib.h>
#include <sys/mman.h>
#include <ucontext.h>

#define STACK_BYTES ((size_t)1024 * 1024)
#define GUARD_BYTES ((size_t)256 * 1024)

struct fiber {
	ucontext_t inside, outside;
	char *mapping;
	void (*function)(void *);
	void *argument;
};

/* makecontext() cannot portably pass a pointer. */
static _Thread_local struct fiber *starting;

static void run_functions(void)
{
	struct fiber *fiber = starting;
	for (;;) {
		if (fiber->function)
			fiber->function(fiber->argument);
		fiber->function = NULL;
		fiber_yield(fiber);
	}
}

static int prepare(struct fiber *fiber)
{
	char *stack = fiber->mapping + GUARD_BYTES;
	if (mprotect(stack, STACK_BYTES, PROT_READ | PROT_WRITE) < 0 || getcontext(&fiber->inside) < 0)
		return -1;
	fiber->inside.uc_stack = (stack_t){ .ss_sp = fiber->mapping + GUARD_BYTES, .ss_size = STACK_BYTES };
	makecontext(&fiber->inside, run_functions, 0);
	return 0;
}

struct fiber *fiber_new(void)
{
	char *mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
	if (mapping == MAP_FAILED)
		return NULL;
	struct fiber *fiber = g_new0(struct fiber, 1);
	fiber->mapping = mapping;
	if (prepare(fiber) < 0) {
		fiber_free(fiber);
		return NULL;
	}
	return fiber;
}

void fiber_free(struct fiber *fiber)
{
	if (!fiber)
		return;
	munmap(fiber->mapping, GUARD_BYTES + STACK_BYTES);
	g_free(fiber);
}

void fiber_start(struct fiber *fiber, void (*function)(void *), void *argument)
{
	fiber->function = function;
	fiber->argument = argument;
	starting = fiber;
	fiber_resume(fiber);
}

void fiber_resume(struct fiber *fiber)
{
	swapcontext(&fiber->outside, &fiber->inside);
}

void fiber_yield(struct fiber *fiber)
{
	swapcontext(&fiber->inside, &fiber->outside);
}

bool fiber_is_busy(const struct fiber *fiber)
{
	return fiber->function != NULL;
}
