/* The operator's limits: how many sandboxes run at once, and how large each may be. */
#include <inttypes.h>

#include "base/cleanup.h"
#include "sandbox/core/state.h"

enum {
	QUEUE_TIMEOUT_US = 2 * G_USEC_PER_SEC
};

int ceilings_check(const struct registry *registry, const struct limits *requested,
		   const struct limits *current, struct error *error)
{
	static const struct limits nothing;
	const struct limits *ceiling = &registry->ceilings;
	current = current ? current : &nothing;
#define VALUES(member) requested->member, current->member, ceiling->member
	const struct {
		const char *field, *setting;
		double unit;
		uint64_t requested, current, ceiling;
	} rows[] = {
		{ "memory_mb", "max-memory", 1 << 20, VALUES(memory_bytes) },
		{ "disk_mb", "max-disk", 1 << 20, VALUES(disk_bytes) },
		{ "cpus", "max-cpus", 1000, VALUES(cpu_millis) },
		{ "processes", "max-processes", 1, VALUES(processes) },
	};
#undef VALUES
	for (size_t i = 0; i < LENGTH(rows); i++)
		if (rows[i].ceiling && rows[i].requested > MAX(rows[i].ceiling, rows[i].current))
			return fail(
				error, ERROR_INVALID,
				"`%s` may be at most %.10g on this server, whose operator sets that with --%s",
				rows[i].field, (double)rows[i].ceiling / rows[i].unit, rows[i].setting);
	return 0;
}

bool registry_has_capacity(struct registry *registry)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	return registry->capacity_used < registry->counts.capacity;
}

int capacity_take(struct registry *registry, struct error *error)
{
	int64_t deadline_us = g_get_monotonic_time() + QUEUE_TIMEOUT_US;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	while (registry->capacity_used >= registry->counts.capacity) {
		if (g_get_monotonic_time() >= deadline_us) {
			registry->counts.refused++;
			return fail(error, ERROR_BUSY,
				    "the limit of %" PRIu64
				    " running sandboxes is reached; stop or delete one, or try again soon",
				    registry->counts.capacity);
		}
		g_cond_wait_until(&registry->capacity_freed, &registry->lock, deadline_us);
	}
	registry->capacity_used++;
	return 0;
}

void capacity_release(struct registry *registry)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	registry->capacity_used--;
	g_cond_signal(&registry->capacity_freed);
}
