#include "launcher/standbys.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/pidfd.h>

#include "base/clock.h"
#include "base/io.h"
#include "launcher/inspect.h"

enum {
	USUAL_ADJUSTMENT = 1000, /* every sandboxed process's oom_score_adj, and the highest there is */
	IDLE_CHECK_MS = 250,
	UNBLOCKED_SIGNAL = 63, /* as in runtime/python/_sandlot/standby.py */
};

#define SIGNAL_BIT(number) (1ULL << ((number)-1))

/* A standby is known by blocking every signal but one. C libraries keep 32 to 34 for themselves. */
static bool is_standby(const char *status)
{
	static const char key[] = "\nSigBlk:";
	const uint64_t ignored =
		SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(32) | SIGNAL_BIT(33) | SIGNAL_BIT(34);
	const char *line = strstr(status, key);
	return line && (strtoull(line + strlen(key), NULL, 16) | ignored) == ~SIGNAL_BIT(UNBLOCKED_SIGNAL);
}

static bool is_large_standby(const struct launched_box *box, const char *status)
{
	return is_standby(status) &&
	       keyed_number(status, "RssAnon:") << 10 > limits_standby_bytes(&box->limits);
}

/* Slow: the kernel walks the process's page tables. */
static uint64_t measure_own_bytes(int process_fd)
{
	const char *text = read_process_file(process_fd, "smaps_rollup", "Private_Dirty:");
	return text ? keyed_number(text, "Private_Dirty:") << 10 : 0;
}

uint64_t standbys_kill(const struct launched_box *box)
{
	uint64_t freed_bytes = 0;
	cleanup_dir DIR *processes = fdopendir(open_in_box(box, "/proc"));
	for_each_process(process_fd, processes) {
		const char *status = read_process_file(process_fd, "status", "RssAnon:");
		uint64_t bytes = status && is_large_standby(box, status) ? measure_own_bytes(process_fd) : 0;
		if (bytes > limits_standby_bytes(&box->limits) &&
		    pidfd_send_signal(process_fd, SIGKILL, NULL, 0) == 0)
			freed_bytes += bytes;
	}
	return freed_bytes;
}

/* In the host's /proc, since the box's is read-only. */
static int open_process(pid_t pid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d", pid);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Returns NULL for a process that has gone or has been killed. */
static const char *read_living_status(pid_t pid)
{
	cleanup_fd int process_fd = open_process(pid);
	const char *status = read_process_file(process_fd, "status", "RssAnon:");
	return status && !signal_is_pending(status, SIGKILL) ? status : NULL;
}

/*
 * Counts the kernel's new memory kills that were of standbys. The kernel kills a ranked standby before any
 * other process, except one that fills the limit alone, and then the standby survives. So a new kill is
 * matched to a standby that has gone.
 */
static void count_kills(const struct launcher *launcher, struct launched_box *box)
{
	struct standby_watch *watch = &box->standbys;
	struct breaches counted = { 0 };
	cgroup_add_breaches(&launcher->cgroups, box->name, &counted);
	uint64_t unexplained = counted.memory_kills - watch->memory_kills;
	watch->memory_kills = counted.memory_kills;
	for (unsigned i = 0; i < watch->count && unexplained > 0; i++) {
		if (read_living_status(watch->ranked[i].pid))
			continue;
		unexplained--;
		box->breaches.standby_kills++;
		launched_box_report_breaches(box);
	}
}

static pid_t next_pid(FILE *members)
{
	char line[16];
	return fgets(line, sizeof(line), members) ? (pid_t)strtol(line, NULL, 10) : 0;
}

/* The sizes of a box's processes, as the OOM killer scores them. */
struct process_sizes {
	int64_t largest_bytes; /* of any process but a standby */
	unsigned count;
	struct standby standbys[MAX_RANKED_STANDBYS];
	int64_t standby_bytes[MAX_RANKED_STANDBYS];
};

static const struct standby *find_ranked(const struct standby_watch *watch, pid_t pid)
{
	for (unsigned i = 0; i < watch->count; i++)
		if (watch->ranked[i].pid == pid)
			return &watch->ranked[i];
	return NULL;
}

static void measure_processes(const struct launched_box *box, FILE *members, struct process_sizes *sizes)
{
	for (pid_t pid; (pid = next_pid(members));) {
		const char *status = read_living_status(pid);
		if (!status)
			continue;
		int64_t bytes = (int64_t)(keyed_number(status, "VmRSS:") + keyed_number(status, "VmPTE:") +
					  keyed_number(status, "VmSwap:"))
				<< 10;
		if (!is_large_standby(box, status)) {
			sizes->largest_bytes = MAX(sizes->largest_bytes, bytes);
		} else if (sizes->count < MAX_RANKED_STANDBYS) {
			const struct standby *known = find_ranked(&box->standbys, pid);
			sizes->standbys[sizes->count] = known ? *known : (struct standby){ pid };
			sizes->standby_bytes[sizes->count++] = bytes;
		}
	}
}

/*
 * The OOM killer scores a process by its size, plus a thousandth of the limit for each point of
 * oom_score_adj. The largest process will meet the limit at a size of @room_bytes, less whatever private
 * memory the standby gains meanwhile. The standby is given the score that this process would then have if the
 * standby's private memory were exactly limits_standby_bytes. So the standby is killed first only if it has
 * more than that.
 */
static void choose_score_offset(const struct launched_box *box, struct standby *standby, int64_t bytes,
				int64_t room_bytes)
{
	int64_t small_bytes = (int64_t)limits_standby_bytes(&box->limits);
	/*
	 * The standby's private memory only grows, and shrinks @room_bytes as it does. So the slow
	 * measurement is repeated only when that has moved.
	 */
	if (standby->own_bytes < 2 * (uint64_t)small_bytes &&
	    llabs(room_bytes - standby->measured_room_bytes) > small_bytes / 4) {
		cleanup_fd int process_fd = open_process(standby->pid);
		standby->own_bytes = measure_own_bytes(process_fd);
		standby->measured_room_bytes = room_bytes;
	}
	int64_t score_bytes = room_bytes + MIN((int64_t)standby->own_bytes, 2 * small_bytes) - small_bytes;
	int64_t point_bytes = (int64_t)(box->limits.memory_bytes / 1000) + 1;
	standby->score_offset = (int)MIN(MAX((score_bytes - bytes) / point_bytes, 0), USUAL_ADJUSTMENT);
}

/* Sets every process's oom_score_adj. None is put below Sandlot's own, which the kernel may refuse anyway. */
static void write_adjustments(const struct standby_watch *watch, FILE *members)
{
	char own[16] = "";
	read_text_at(AT_FDCWD, "/proc/self/oom_score_adj", own, sizeof(own));
	int base = USUAL_ADJUSTMENT;
	for (unsigned i = 0; i < watch->count; i++)
		base = MIN(base, USUAL_ADJUSTMENT - watch->ranked[i].score_offset);
	base = MAX(base, (int)strtol(own, NULL, 10));
	for (pid_t pid; (pid = next_pid(members));) {
		const struct standby *standby = find_ranked(watch, pid);
		cleanup_fd int process_fd = open_process(pid);
		write_text_at(process_fd, "oom_score_adj", "%d",
			      MIN(base + (standby ? standby->score_offset : 0), USUAL_ADJUSTMENT));
	}
}

static int64_t measure_used_bytes(const struct launcher *launcher, const struct launched_box *box)
{
	struct memory_use use = { 0 };
	cgroup_measure_memory(&launcher->cgroups, box->name, &use);
	return (int64_t)use.used_bytes;
}

void standbys_rank(const struct launcher *launcher, struct launched_box *box)
{
	struct standby_watch *watch = &box->standbys;
	int64_t used_bytes = measure_used_bytes(launcher, box);
	bool is_near = (uint64_t)used_bytes > limits_standby_watch_bytes(&box->limits);
	bool is_idle = (uint64_t)used_bytes == watch->used_bytes && clock_now_us() < watch->next_check_us;
	if (is_idle || (!is_near && watch->count == 0))
		return;
	watch->used_bytes = (uint64_t)used_bytes;
	watch->next_check_us = deadline_after_ms(IDLE_CHECK_MS);
	FILE *members = cgroup_open_members(&launcher->cgroups, box->name);
	if (!members)
		return;

	struct process_sizes sizes = { 0 };
	if (is_near)
		measure_processes(box, members, &sizes);
	/* After measuring, so that no standby is forgotten before its kill has been counted. */
	count_kills(launcher, box);
	/*
	 * Figures from different instants do not add up, so while use is changing a standby keeps its earlier
	 * offset.
	 */
	bool is_steady = (uint64_t)llabs(measure_used_bytes(launcher, box) - used_bytes) <
			 limits_standby_bytes(&box->limits) / 4;
	int64_t room_bytes = sizes.largest_bytes + (int64_t)box->limits.memory_bytes - used_bytes;
	for (unsigned i = 0; i < sizes.count; i++)
		if (is_steady || !find_ranked(watch, sizes.standbys[i].pid))
			choose_score_offset(box, &sizes.standbys[i], sizes.standby_bytes[i], room_bytes);
	bool was_ranked = watch->count > 0;
	watch->count = sizes.count;
	memcpy(watch->ranked, sizes.standbys, sizeof(watch->ranked));
	if (was_ranked || watch->count > 0) {
		rewind(members);
		write_adjustments(watch, members);
	}
	fclose(members);
}
