#include "sandbox/core/operation_lock.h"

#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "sandbox/core/state.h"

bool turn_is_free(const struct sandbox *sandbox)
{
	return !sandbox->turn.taken && !sandbox->turn.lent && !sandbox->turn.seizers;
}

struct sandbox *turn_take(struct sandbox *sandbox)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	while (!turn_is_free(sandbox))
		g_cond_wait(&sandbox->turn.changed, &sandbox->registry->lock);
	sandbox->turn.taken = true;
	return sandbox;
}

struct sandbox *turn_try(struct sandbox *sandbox)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	if (!turn_is_free(sandbox))
		return NULL;
	sandbox->turn.taken = true;
	return sandbox;
}

/* With the registry's lock held. A shutdown leaves a remote's box to finish sending its files. */
static struct instance *instance_to_interrupt(const struct sandbox *sandbox, enum loss reason)
{
	struct instance *instance = sandbox->instance;
	if (!sandbox->turn.awaits_guest || !instance || instance->ending ||
	    (reason == LOSS_RESTART && box_ops(instance->box)->settle))
		return NULL;
	instance->ending = reason;
	return g_atomic_rc_box_acquire(instance);
}

struct sandbox *turn_seize(struct sandbox *sandbox, enum loss reason)
{
	struct turn *turn = &sandbox->turn;
	GMutex *lock = &sandbox->registry->lock;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(lock);
	turn->seizers++;
	for (const GSList *link = turn->cancellations; link; link = link->next)
		eventfd_write(((const struct cancellation *)link->data)->fd, 1);
	while (turn->taken) {
		struct instance *instance = instance_to_interrupt(sandbox, reason);
		if (!instance) {
			g_cond_wait(&turn->changed, lock);
			continue;
		}
		g_mutex_unlock(lock);
		box_ops(instance->box)->end(instance->box);
		instance_unref(instance);
		g_mutex_lock(lock);
	}
	turn->seizers--;
	turn->taken = true;
	return sandbox;
}

void turn_release(struct sandbox **held)
{
	struct sandbox *sandbox = *held;
	if (!sandbox)
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	sandbox->turn.taken = false;
	g_cond_broadcast(&sandbox->turn.changed);
}

void turn_set_awaiting_guest(struct sandbox *sandbox, bool awaits_guest)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	sandbox->turn.awaits_guest = awaits_guest;
	g_cond_broadcast(&sandbox->turn.changed);
}

/* With the registry's lock held. */
static int check_wanted(const struct sandbox *sandbox, struct error *error)
{
	if (sandbox->registry->closing)
		return fail_shutting_down(error);
	if (sandbox->record.state == SANDBOX_DELETED || sandbox->turn.seizers)
		return fail_no_sandbox(sandbox->id, error);
	return 0;
}

int turn_check(const struct sandbox *sandbox, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	return check_wanted(sandbox, error);
}

int turn_lend(struct sandbox *sandbox, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	if (check_wanted(sandbox, error) < 0)
		return -1;
	sandbox->turn.lent = true;
	sandbox->turn.taken = false;
	return 0;
}

int turn_take_back(struct sandbox *sandbox, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	while (sandbox->turn.taken || sandbox->turn.seizers)
		g_cond_wait(&sandbox->turn.changed, &sandbox->registry->lock);
	sandbox->turn.lent = false;
	sandbox->turn.taken = true;
	return check_wanted(sandbox, error);
}

int cancellation_begin(struct cancellation *cancellation, struct sandbox *sandbox, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	if (check_wanted(sandbox, error) < 0)
		return -1;
	cancellation->fd = eventfd(0, EFD_CLOEXEC);
	if (cancellation->fd < 0)
		return fail_errno(error, "make an event descriptor");
	cancellation->sandbox = sandbox;
	sandbox->turn.cancellations = g_slist_prepend(sandbox->turn.cancellations, cancellation);
	return 0;
}

int cancellation_explain(const struct cancellation *cancellation, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cancellation->sandbox->registry->lock);
	if (error->kind != ERROR_CANCELLED)
		return -1;
	return cancellation->sandbox->registry->closing ? fail_shutting_down(error)
							: fail_no_sandbox(cancellation->sandbox->id, error);
}

void cancellation_end(struct cancellation *cancellation)
{
	struct sandbox *sandbox = cancellation->sandbox;
	if (!sandbox)
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	sandbox->turn.cancellations = g_slist_remove(sandbox->turn.cancellations, cancellation);
	close_fd(&cancellation->fd);
}
