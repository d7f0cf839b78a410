#include "sandbox/core/operation_lock.h"

#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "sandbox/core/state.h"

bool operation_lock_is_free(const struct sandbox *sandbox)
{
	return !sandbox->operation_lock.taken && !sandbox->operation_lock.lent &&
	       !sandbox->operation_lock.preempters;
}

struct sandbox *operation_lock_take(struct sandbox *sandbox)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	while (!operation_lock_is_free(sandbox))
		g_cond_wait(&sandbox->operation_lock.changed, &sandbox->registry->lock);
	sandbox->operation_lock.taken = true;
	return sandbox;
}

struct sandbox *operation_lock_try(struct sandbox *sandbox)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	if (!operation_lock_is_free(sandbox))
		return NULL;
	sandbox->operation_lock.taken = true;
	return sandbox;
}

/*
 * Returns a reference to the instance whose box a preempter should end, or NULL. A shutdown lets a remote box
 * finish sending its files. Call with the registry's lock held.
 */
static struct instance *instance_to_interrupt(const struct sandbox *sandbox, enum loss reason)
{
	struct instance *instance = sandbox->instance;
	if (!sandbox->operation_lock.awaits_guest || !instance || instance->ending ||
	    (reason == LOSS_RESTART && box_ops(instance->box)->sync_files))
		return NULL;
	instance->ending = reason;
	return g_atomic_rc_box_acquire(instance);
}

struct sandbox *operation_lock_preempt(struct sandbox *sandbox, enum loss reason)
{
	struct operation_lock *operation = &sandbox->operation_lock;
	GMutex *lock = &sandbox->registry->lock;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(lock);
	operation->preempters++;
	for (const GSList *link = operation->cancellations; link; link = link->next)
		eventfd_write(((const struct cancellation *)link->data)->fd, 1);
	while (operation->taken) {
		struct instance *instance = instance_to_interrupt(sandbox, reason);
		if (!instance) {
			g_cond_wait(&operation->changed, lock);
			continue;
		}
		g_mutex_unlock(lock);
		box_ops(instance->box)->end(instance->box);
		instance_unref(instance);
		g_mutex_lock(lock);
	}
	operation->preempters--;
	operation->taken = true;
	return sandbox;
}

void operation_lock_release(struct sandbox **held)
{
	struct sandbox *sandbox = *held;
	if (!sandbox)
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	sandbox->operation_lock.taken = false;
	g_cond_broadcast(&sandbox->operation_lock.changed);
}

void operation_lock_set_awaiting_guest(struct sandbox *sandbox, bool awaits_guest)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	sandbox->operation_lock.awaits_guest = awaits_guest;
	g_cond_broadcast(&sandbox->operation_lock.changed);
}

/* Fails if a delete or a shutdown has come. Call with the registry's lock held. */
static int check_not_ending(const struct sandbox *sandbox, struct error *error)
{
	if (sandbox->registry->closing)
		return fail_shutting_down(error);
	if (sandbox->record.state == SANDBOX_DELETED || sandbox->operation_lock.preempters)
		return fail_no_sandbox(sandbox->id, error);
	return 0;
}

int operation_lock_check(const struct sandbox *sandbox, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	return check_not_ending(sandbox, error);
}

int operation_lock_lend(struct sandbox *sandbox, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	if (check_not_ending(sandbox, error) < 0)
		return -1;
	sandbox->operation_lock.lent = true;
	sandbox->operation_lock.taken = false;
	return 0;
}

int operation_lock_take_back(struct sandbox *sandbox, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	while (sandbox->operation_lock.taken || sandbox->operation_lock.preempters)
		g_cond_wait(&sandbox->operation_lock.changed, &sandbox->registry->lock);
	sandbox->operation_lock.lent = false;
	sandbox->operation_lock.taken = true;
	return check_not_ending(sandbox, error);
}

int cancellation_begin(struct cancellation *cancellation, struct sandbox *sandbox, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	if (check_not_ending(sandbox, error) < 0)
		return -1;
	cancellation->fd = eventfd(0, EFD_CLOEXEC);
	if (cancellation->fd < 0)
		return fail_errno(error, "make an event descriptor");
	cancellation->sandbox = sandbox;
	sandbox->operation_lock.cancellations =
		g_slist_prepend(sandbox->operation_lock.cancellations, cancellation);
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
	sandbox->operation_lock.cancellations =
		g_slist_remove(sandbox->operation_lock.cancellations, cancellation);
	close_fd(&cancellation->fd);
}
