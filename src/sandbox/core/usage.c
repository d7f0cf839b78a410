#include "sandbox/core/usage.h"

#include <fcntl.h>

#include "base/clock.h"
#include "launcher/storage/disk.h"
#include "sandbox/core/state.h"

/* The bounds on the time over which a CPU percentage is measured. */
enum {
	SHORTEST_SPAN_US = 100000,
	LONGEST_SPAN_US = 30 * G_USEC_PER_SEC,
};

void usage_refresh(struct instance *instance, uint64_t cpu_millis)
{
	struct box_usage latest;
	if (box_is_frozen(instance->box) || box_read_usage(instance->box, &latest, &(struct error){ 0 }) < 0)
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&instance->lock);
	struct usage_meter *meter = &instance->meter;
	/*
	 * The CPU time of a process that nobody waited for is lost when it ends, but the total must not fall.
	 */
	latest.cpu_us = MAX(latest.cpu_us, meter->latest.cpu_us);
	meter->latest = latest;
	int64_t span_us = clock_now_us() - meter->marked_us;
	if (span_us < SHORTEST_SPAN_US)
		return;
	double allowed_us = (double)span_us * (double)cpu_millis / 1000;
	meter->has_percent = meter->marked_us && span_us <= LONGEST_SPAN_US;
	meter->percent = MIN(100, 100 * (double)(latest.cpu_us - meter->marked_cpu_us) / allowed_us);
	meter->marked_us += span_us;
	meter->marked_cpu_us = latest.cpu_us;
}

/* Returns 1, or 0 if the percentage needs another sample, or -1. */
static int read_box_usage(struct sandbox *sandbox, struct sandbox_usage *usage, struct error *error)
{
	*usage = (struct sandbox_usage){ 0 };
	g_mutex_lock(&sandbox->registry->lock);
	bool deleted = sandbox->record.state == SANDBOX_DELETED;
	uint64_t cpu_millis = sandbox->record.spec->limits.cpu_millis;
	g_mutex_unlock(&sandbox->registry->lock);
	if (deleted)
		return fail_no_sandbox(sandbox->id, error);
	cleanup_instance struct instance *instance = instance_ref_current(sandbox);
	if (!instance || box_is_dead(instance->box))
		return 1;

	struct box *box = instance->box;
	bool running = !box_is_frozen(box);
	usage_refresh(instance, cpu_millis);
	g_mutex_lock(&instance->lock);
	struct usage_meter meter = instance->meter;
	g_mutex_unlock(&instance->lock);
	struct memory_use memory = { .used_bytes = meter.latest.memory_bytes };
	if (box_ops(box)->measure_memory)
		box_ops(box)->measure_memory(box, &memory);
	*usage = (struct sandbox_usage){ .cpu_us = meter.latest.cpu_us,
					 .cpu_percent = running && meter.has_percent ? meter.percent : 0,
					 .memory_bytes = memory.used_bytes,
					 .cache_bytes = memory.cache_bytes,
					 .processes = meter.latest.processes };
	return !running || meter.has_percent;
}

int sandbox_measure_box(struct sandbox *sandbox, struct sandbox_usage *usage, struct error *error)
{
	int status = read_box_usage(sandbox, usage, error);
	if (status == 0) {
		g_usleep(SHORTEST_SPAN_US);
		status = read_box_usage(sandbox, usage, error);
	}
	return status < 0 ? -1 : 0;
}

int sandbox_measure(struct sandbox *sandbox, struct sandbox_usage *usage, struct error *error)
{
	if (sandbox_measure_box(sandbox, usage, error) < 0)
		return -1;
	g_autofree char *folder = sandbox_folder(sandbox);
	usage->disk_bytes = disk_measure(AT_FDCWD, folder, 0);
	return 0;
}
