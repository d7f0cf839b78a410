#include "engine/supply/breaker.h"

#include <signal.h>

enum {
	FAILURES_TO_OPEN = 2,
	FIRST_PROBE_US = G_USEC_PER_SEC,
	MAX_PROBE_US = 30 * G_USEC_PER_SEC,
};

struct breaker {
	struct backend *backend;
	struct limits limits;
	breaker_listener *listener;

	GMutex lock;
	GCond changed;
	GThread *prober; /* from the first opening on */
	struct breaker_status status;
	int64_t probe_us;
	bool closing;
};

bool is_outage(const struct error *failure)
{
	return failure->kind == ERROR_UNAVAILABLE || failure->kind == ERROR_TIMEOUT ||
	       failure->kind == ERROR_BUSY || failure->kind == ERROR_INTERNAL;
}

static void probe_backend(struct breaker *breaker)
{
	const struct backend_ops *ops = breaker->backend->ops;
	struct error error;
	struct box *box =
		ops->create(breaker->backend, &(struct box_params){ .limits = breaker->limits }, &error);
	if (box)
		ops->destroy(box);
	breaker_record(breaker, box ? NULL : &error);
}

static void *prober_main(void *user)
{
	struct breaker *breaker = user;
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);

	g_mutex_lock(&breaker->lock);
	while (!breaker->closing) {
		if (!breaker->status.is_open) {
			g_cond_wait(&breaker->changed, &breaker->lock);
		} else if (!g_cond_wait_until(&breaker->changed, &breaker->lock, breaker->probe_us)) {
			g_mutex_unlock(&breaker->lock);
			probe_backend(breaker);
			g_mutex_lock(&breaker->lock);
		}
	}
	g_mutex_unlock(&breaker->lock);
	return NULL;
}

struct breaker *breaker_new(struct backend *backend, const struct limits *limits, breaker_listener *listener)
{
	struct breaker *breaker = g_new(struct breaker, 1);
	*breaker = (struct breaker){ backend, *limits, listener };
	g_mutex_init(&breaker->lock);
	g_cond_init(&breaker->changed);
	return breaker;
}

void breaker_free(struct breaker *breaker)
{
	if (!breaker)
		return;
	g_mutex_lock(&breaker->lock);
	breaker->closing = true;
	g_cond_signal(&breaker->changed);
	g_mutex_unlock(&breaker->lock);
	if (breaker->prober)
		g_thread_join(breaker->prober);
	g_cond_clear(&breaker->changed);
	g_mutex_clear(&breaker->lock);
	g_free(breaker);
}

static void set_open(struct breaker *breaker, bool is_open)
{
	struct breaker_status *status = &breaker->status;
	if (status->is_open == is_open)
		return;
	if (!breaker->prober)
		breaker->prober = g_thread_try_new("breaker", prober_main, breaker, NULL);
	/* With no thread to probe, nothing would close it again. The next failure tries once more. */
	if (!breaker->prober)
		return;
	status->is_open = is_open;
	status->openings += is_open;
	g_cond_signal(&breaker->changed);
	if (breaker->listener)
		breaker->listener(breaker->backend->ops->name, is_open ? status->latest.message : NULL);
}

void breaker_record(struct breaker *breaker, const struct error *failure)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&breaker->lock);
	struct breaker_status *status = &breaker->status;
	if (breaker->closing || (failure && failure->kind == ERROR_CANCELLED))
		return;
	status->latest = failure ? *failure : (struct error){ 0 };
	status->key_refused = failure && failure->kind == ERROR_DENIED && breaker->backend->ops->is_remote;
	status->created += !failure;
	if (!failure || !is_outage(failure)) {
		status->failures_in_a_row = 0;
		set_open(breaker, false);
		return;
	}
	status->failures++;
	if (++status->failures_in_a_row < FAILURES_TO_OPEN)
		return;
	unsigned doublings = MIN(status->failures_in_a_row - FAILURES_TO_OPEN, 8);
	breaker->probe_us = g_get_monotonic_time() + MIN((int64_t)FIRST_PROBE_US << doublings, MAX_PROBE_US);
	set_open(breaker, true);
}

bool breaker_is_open(struct breaker *breaker)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&breaker->lock);
	return breaker->status.is_open;
}

struct breaker_status breaker_status(struct breaker *breaker)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&breaker->lock);
	return breaker->status;
}
