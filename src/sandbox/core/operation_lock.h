/*
 * Changes to one sandbox go one at a time, each under the sandbox's operation lock. That lock is a flag which
 * the registry's mutex guards, so it can be held for long, and can be preempted.
 *
 * A delete, an expiry that deletes, and a shutdown preempt it: they go ahead of other waiters, and cut short
 * whatever slow step its holder is in. So each slow step under the lock must be one of these:
 *
 * - A copy of files, which watches a `struct cancellation`.
 * - A wait for the guest, which is declared by operation_lock_set_awaiting_guest. A preempter ends the box.
 * - Building a box, for which the holder lends the lock. If the sandbox has gone by the time that the box is
 *   built, the holder discards the box.
 *
 * Any other code that waits for the guest, or runs in the box, holds a reference to the instance and not the
 * operation lock.
 */
#pragma once

#include "sandbox/core/instance.h"

/* Guarded by the registry's lock. */
struct operation_lock {
	bool taken;
	bool lent; /* its holder is building a box, and only a preempter may take it meanwhile */
	bool awaits_guest;
	unsigned preempters;   /* how many are waiting */
	GSList *cancellations; /* of struct cancellation */
	GCond changed;
};

/*
 * Each returns @sandbox, for a variable with cleanup_operation_lock. operation_lock_try returns NULL if the
 * lock is held.
 */
struct sandbox *operation_lock_take(struct sandbox *sandbox);
struct sandbox *operation_lock_try(struct sandbox *sandbox);
struct sandbox *operation_lock_preempt(struct sandbox *sandbox, enum loss reason);
void operation_lock_release(struct sandbox **held);
#define cleanup_operation_lock __attribute__((cleanup(operation_lock_release), unused))

/* Call with the registry's lock held. */
bool operation_lock_is_free(const struct sandbox *sandbox);

/* For the holder. The last three fail if a delete or a shutdown has come; the lock is then still held. */
void operation_lock_set_awaiting_guest(struct sandbox *sandbox, bool awaits_guest);
int operation_lock_check(const struct sandbox *sandbox, struct error *error);
int operation_lock_lend(struct sandbox *sandbox, struct error *error);
int operation_lock_take_back(struct sandbox *sandbox, struct error *error);

/* Lets a preempter cancel a copy. Starts zeroed, and must not be moved. Its user need not hold the lock. */
struct cancellation {
	struct sandbox *sandbox;
	int fd; /* becomes readable when the sandbox's operation lock is preempted */
};

int cancellation_begin(struct cancellation *cancellation, struct sandbox *sandbox, struct error *error);
/* Replaces an ERROR_CANCELLED by its reason: the delete or the shutdown. Returns -1. */
int cancellation_explain(const struct cancellation *cancellation, struct error *error);
void cancellation_end(struct cancellation *cancellation);
#define cleanup_cancellation __attribute__((cleanup(cancellation_end)))
