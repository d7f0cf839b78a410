/* The operator's limits: how many sandboxes run at once, and how large each may be. */
#include <inttypes.h>

#include "base/cleanup.h"
#include "sandbox/core/state.h"

enum {
	QUEUE_TIMEOUT_US = 2 * G_USEC_PER_SEC
};

int ceilings_check(const struct registry *registry, const struct limits *asked, const struct limits *held,
		   struct error *error)
{
	static const struct limits nothing;
	const struct limits *most = &registry->ceilings;
	held = held ? held : &nothing;
#define VALUES(member) asked->member, held->member, most->member
	const struct {
		const char *field, *setting;
		double unit;
		uint64_t asked, held, most;
	} rows[] = {
		{ "memory_mb", "max-memory", 1 << 20, VALUES(memory_bytes) },
		{ "disk_mb", "max-disk", 1 << 20, VALUES(disk_bytes) },
		{ "cpus", "max-cpus", 1000, VALUES(cpu_millis) },
		{ "processes", "max-processes", 1, VALUES(processes) },
	};
#undef VALUES
	for (size_t i = 0; i < LENGTH(rows); i++)
		if (rows[i].most && rows[i].asked > MAX(rows[i].most, rows[i].held))
			return fail(
				error, ERROR_INVALID,
				"`%s` may be at most %.10g on this server, whose operator sets that with --%s",
				rows[i].field, (double)rows[i].most / rows[i].unit, rows[i].setting);
	return 0;
}

bool registry_has_room(struct registry *registry)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	return registry->seats_taken < registry->counts.capacity;
}

int capacity_take(struct registry *registry, struct error *error)
{
	int64_t deadline_us = g_get_monotonic_time() + QUEUE_TIMEOUT_US;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	while (registry->seats_taken >= registry->counts.capacity) {
		if (g_get_monotonic_time() >= deadline_us) {
			registry->counts.refused++;
			return fail(error, ERROR_BUSY,
				    "the limit of %" PRIu64
				    " running sandboxes is reached; stop or delete one, or try again soon",
				    registry->counts.capacity);
		}
		g_cond_wait_until(&registry->capacity_freed, &registry->lock, deadline_us);
	}
	registry->seats_taken++;
	return 0;
}

void capacity_release(struct registry *registry)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	registry->seats_taken--;
	g_cond_signal(&registry->capacity_freed);
}
