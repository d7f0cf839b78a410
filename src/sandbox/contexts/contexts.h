/*
 * Contexts and persistent shells: interpreters that keep their state from one run, a cell, to the next. Their
 * state belongs to one instance of a sandbox. Any thread may call. docs/contexts.md says how they behave.
 */
#pragma once

#include "engine/run/run.h"
#include "sandbox/core/saved_contexts.h"
#include "sandbox/core/use.h"

enum context_kind {
	KIND_CONTEXT,
	KIND_SHELL
};

struct context_name {
	enum context_kind kind;
	const char *id;                  /* or a shell's name */
	const struct language *language; /* which of the default contexts; NULL for the sandbox's */
};

/*
 * Performs a run whose request has `context` or `shell`, after the cells that are queued ahead of it. Returns
 * as run_perform does.
 */
int contexts_run(const struct sandbox_use *use, struct run *run, struct error *error);

/*
 * Returns `{id, language, cwd, cells, busy, created_at}`, or NULL. @language and @cwd may be NULL. The
 * interpreter starts with the first cell.
 */
json_t *contexts_create(const struct sandbox_use *use, const struct language *language, const char *cwd,
			struct error *error);

/*
 * Makes a shell ahead of its first command. A name that is taken is a conflict, unless it is from an earlier
 * instance.
 */
int contexts_open_shell(const struct sandbox_use *use, const char *id, struct error *error);

/* An array of objects like that of contexts_create, oldest first; or NULL. */
json_t *contexts_list(const struct sandbox_use *use, enum context_kind kind, struct error *error);

typedef int context_action(const struct sandbox_use *use, const struct context_name *name,
			   struct error *error);

/* Makes a default context if it is not there yet, so that it is listed. */
context_action contexts_touch;

/* Cancels the running cell, if there is one, without waiting for it to end. */
context_action contexts_interrupt;

/* Cancels running and waiting cells, and leaves the context as it was when made. */
context_action contexts_restart;

/* Cancels its cells and removes the context. A default context is restarted instead. */
context_action contexts_delete;
