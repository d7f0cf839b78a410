/* The limit on how many sandboxes run at once. */
#include <inttypes.h>

#include "engine/sandbox/internal.h"

enum {
	QUEUE_PATIENCE_US = 2 * G_USEC_PER_SEC
};

int seat_take(struct registry *registry, struct error *error)
{
	int64_t deadline_us = g_get_monotonic_time() + QUEUE_PATIENCE_US;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	while (registry->seats_taken >= registry->counts.capacity) {
		if (g_get_monotonic_time() >= deadline_us) {
			registry->counts.refused++;
			return fail(error, ERROR_BUSY,
				    "the limit of %" PRIu64
				    " running sandboxes is reached; stop or delete one, or try again soon",
				    registry->counts.capacity);
		}
		g_cond_wait_until(&registry->seat_freed, &registry->lock, deadline_us);
	}
	registry->seats_taken++;
	return 0;
}

void seat_release(struct registry *registry)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	registry->seats_taken--;
	g_cond_signal(&registry->seat_freed);
}
