/*
 * Starting threads. The host can refuse one at any time, so nothing calls g_thread_new or uses a GThreadPool,
 * which both abort the program then.
 */
#pragma once

#include <glib.h>

#include "base/error.h"

/* Returns a thread to join or unref; or NULL, with ERROR_BUSY. */
static inline GThread *thread_start(const char *name, GThreadFunc run, void *user, struct error *error)
{
	GThread *thread = g_thread_try_new(name, run, user, NULL);
	if (!thread)
		error_set(error, ERROR_BUSY, "the host has no thread to spare; try again");
	return thread;
}

/* As thread_start(), for a thread that nobody joins. Returns 0 or -1. */
static inline int thread_start_detached(const char *name, GThreadFunc run, void *user, struct error *error)
{
	g_autoptr(GThread) thread = thread_start(name, run, user, error);
	return thread ? 0 : -1;
}

/* Calls @run on the caller's thread and on as many others as can start, @count in all, and waits for them. */
static inline void threads_run(const char *name, unsigned count, GThreadFunc run, void *user)
{
	g_autoptr(GPtrArray) others = g_ptr_array_new();
	for (GThread *thread; others->len + 1 < count && (thread = g_thread_try_new(name, run, user, NULL));)
		g_ptr_array_add(others, thread);
	run(user);
	for (unsigned i = 0; i < others->len; i++)
		g_thread_join(others->pdata[i]);
}
