/*
 * Changes to
 * one sandbox go one at a time, each in the sandbox's turn: a flag under that lock, which others wait for. A
 * sandbox's record and life change under both, so either is enough to read them.
 *
 * A delete, an expiry that deletes, and a shutdown seize the turn: they go first, and do not wait for what is
 * slow. So each slow step of a turn is one of these kinds:
 *
 * - A copy of files watches a `struct cancellation`.
 * - A wait for the guest is declared by operation_lock_set_awaiting_guest, and is cut short by ending the
 * box.
 * - A box is built with the turn lent. If the sandbox has gone by then, its builder discards the box.
 *
 * Whatever else asks the guest something, or runs in the box, holds a reference to the life and no turn.
 */
#pragma once

#include "sandbox/core/instance.h"

/* Under the registry's lock. */
struct operation_lock {
	bool taken;
	bool lent; /* its holder is building a box, and only a seizer may take it meanwhile */
	bool awaits_guest;
	unsigned preempters;   /* waiting */
	GSList *cancellations; /* of struct cancellation */
	GCond changed;
};

/* turn.c. Each returns @sandbox, for a variable with cleanup_operation_lock; operation_lock_try returns NULL
 * instead of waiting.
 */
struct sandbox *operation_lock_take(struct sandbox *sandbox);
struct sandbox *operation_lock_try(struct sandbox *sandbox);
struct sandbox *operation_lock_preempt(struct sandbox *sandbox, enum loss reason);
void operation_lock_release(struct sandbox **held);
#define cleanup_operation_lock __attribute__((cleanup(operation_lock_release), unused))

bool operation_lock_is_free(const struct sandbox *sandbox); /* with the registry's lock held */

/* For the turn's holder. The last three fail if a delete or a shutdown has come; the turn is then still held.
 */
void operation_lock_set_awaiting_guest(struct sandbox *sandbox, bool awaits_guest);
int operation_lock_check(const struct sandbox *sandbox, struct error *error);
int operation_lock_lend(struct sandbox *sandbox, struct error *error);
int operation_lock_take_back(struct sandbox *sandbox, struct error *error);

/* Starts zeroed, and must stay where it is. It needs no turn. */
struct cancellation {
	struct sandbox *sandbox;
	int fd; /* becomes readable when the sandbox's turn is seized */
};

int cancellation_begin(struct cancellation *cancellation, struct sandbox *sandbox, struct error *error);
/* Replaces an ERROR_CANCELLED by its reason. Returns -1. */
int cancellation_explain(const struct cancellation *cancellation, struct error *error);
void cancellation_end(struct cancellation *cancellation);
#define cleanup_cancellation __attribute__((cleanup(cancellation_end)))
