/*
 * GLib and stdio build their locks on futexes and atomics, which ThreadSanitizer cannot see in a library. The
 * linker sends our calls here, where each tells it the order that the library guarantees.
 */
#include <glib.h>
#include <sanitizer/tsan_interface.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#define WRAP(name) typeof(name) real_##name __asm__("__real_" #name), wrap_##name __asm__("__wrap_" #name)

WRAP(clone);
WRAP(flockfile);
WRAP(funlockfile);
WRAP(g_free);
WRAP(g_mutex_lock);
WRAP(g_mutex_trylock);
WRAP(g_mutex_unlock);
WRAP(g_mutex_clear);
WRAP(g_cond_wait);
WRAP(g_cond_wait_until);
WRAP(g_atomic_rc_box_release_full);

/*
 * What these two libraries do under their own locks is out of sight, and so is the order of Jansson's counts.
 * The gateway exits as soon as its server has gone, which may be just before it detaches or joins a thread.
 */
const char *tsan_suppressions(void) __asm__("__tsan_default_suppressions");
const char *tsan_suppressions(void)
{
	return "called_from_lib:libglib-2.0.so\n"
	       "called_from_lib:libjansson.so\n"
	       "race:json_decref\n"
	       "race_top:json_incref\n"
	       "thread:src/gateway/\n";
}

/* So that our own frees stay in sight. */
void wrap_g_free(void *block)
{
	free(block);
}

/* ThreadSanitizer takes any clone() for a fork, even one that shares memory. glibc has it by a second name.
 */
int plain_clone(int (*function)(void *), void *stack, int flags, void *argument, ...) __asm__("__clone");

int wrap_clone(int (*function)(void *), void *stack, int flags, void *argument, ...)
{
	return plain_clone(function, stack, flags, argument);
}

void wrap_flockfile(FILE *stream)
{
	real_flockfile(stream);
	__tsan_acquire(stream);
}

void wrap_funlockfile(FILE *stream)
{
	__tsan_release(stream);
	real_funlockfile(stream);
}

static void note_locked(GMutex *mutex, unsigned flags)
{
	__tsan_mutex_pre_lock(mutex, flags);
	__tsan_mutex_post_lock(mutex, flags, 0);
}

static void note_unlocking(GMutex *mutex)
{
	__tsan_mutex_pre_unlock(mutex, 0);
	__tsan_mutex_post_unlock(mutex, 0);
}

void wrap_g_mutex_lock(GMutex *mutex)
{
	real_g_mutex_lock(mutex);
	note_locked(mutex, 0);
}

gboolean wrap_g_mutex_trylock(GMutex *mutex)
{
	gboolean locked = real_g_mutex_trylock(mutex);
	if (locked)
		note_locked(mutex, __tsan_mutex_try_lock);
	return locked;
}

void wrap_g_mutex_unlock(GMutex *mutex)
{
	note_unlocking(mutex);
	real_g_mutex_unlock(mutex);
}

void wrap_g_mutex_clear(GMutex *mutex)
{
	__tsan_mutex_destroy(mutex, 0);
	real_g_mutex_clear(mutex);
}

void wrap_g_cond_wait(GCond *cond, GMutex *mutex)
{
	note_unlocking(mutex);
	real_g_cond_wait(cond, mutex);
	note_locked(mutex, 0);
}

gboolean wrap_g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 end_time)
{
	note_unlocking(mutex);
	gboolean signalled = real_g_cond_wait_until(cond, mutex, end_time);
	note_locked(mutex, 0);
	return signalled;
}

static _Thread_local GDestroyNotify clear_next;

static void clear_after_all_holders(void *box)
{
	__tsan_acquire(box);
	if (clear_next)
		clear_next(box);
}

void wrap_g_atomic_rc_box_release_full(void *box, GDestroyNotify clear)
{
	__tsan_release(box);
	clear_next = clear;
	real_g_atomic_rc_box_release_full(box, clear_after_all_holders);
}
