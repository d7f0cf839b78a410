#include "launcher/supervise.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/layout.h"
#include "launcher/inspect.h"
#include "launcher/supervise_disk.h"

/*
 * How long a box is supervised after it was last woken or seen with a process. Longer than
 * LEASE_WAKE_INTERVAL_US.
 */
enum {
	AWAKE_US = 1500000
};

/* Once its first thread has exited, a process shows its memory only through the others. */
static const char *read_memory_file(int process_fd, const char *name, const char *key)
{
	const char *text = read_process_file(process_fd, name, key);
	cleanup_dir DIR *threads =
		text ? NULL : fdopendir(openat(process_fd, "task", O_DIRECTORY | O_CLOEXEC));
	for_each_process(thread_fd, threads)
		text = text ?: read_process_file(thread_fd, name, key);
	return text;
}

/* Returns 0 if the namespace cannot be read. */
static ino_t pid_namespace_of(int process_fd)
{
	struct stat status;
	return fstatat(process_fd, "ns/pid", &status, 0) < 0 ? 0 : status.st_ino;
}

/* Whether a process of the host's /proc is in @pid_namespace, is not its guest, and has memory of its own. */
static bool counts_in_namespace(ino_t pid_namespace, int process_fd)
{
	if (pid_namespace_of(process_fd) != pid_namespace)
		return false;
	const char *status = read_process_file(process_fd, "status", "\nRssAnon:");
	if (!status)
		return true;
	bool is_guest = strstr(status, "\t1\nNSpgid:");
	return !is_guest && syscall(SYS_kcmp, (pid_t)keyed_number(status, "Pid:"),
				    (pid_t)keyed_number(status, "PPid:"), KCMP_VM, 0, 0) != 0;
}

/* A file of /proc/PID that gives a process's memory, and the keys to read in it. */
struct memory_source {
	const char *file;
	const char *private_key;
	const char *swapped_key;
	const char *shared_key;
};

/* The quick source counts a page once for each process that maps it; the exact one is slow. */
static const struct memory_source quick_source = { "status", "RssAnon:", "VmSwap:", "RssShmem:" };
static const struct memory_source exact_source = { "smaps_rollup", "Pss_Anon:", "SwapPss:", "Pss_Shmem:" };

struct memory_scan {
	uint64_t bytes;
	uint64_t threads;
	uint64_t most_mapped_bytes; /* set only by the quick source */
	int largest_fd;
};

static uint64_t bytes_in_tmpfs(const struct launched_box *box, const char *path)
{
	struct statfs status;
	cleanup_fd int fd = open_in_box(box, path);
	return fstatfs(fd, &status) < 0 ? 0 : (status.f_blocks - status.f_bfree) * (uint64_t)status.f_bsize;
}

/*
 * Adds up the memory of the box's processes. Until it executes, a child of vfork shows its parent's memory as
 * its own. Only kcmp can tell the two apart, and it takes the host's pids. So when @pid_namespace is the
 * box's, and not 0, this goes through the host's /proc, which is too long to read for any but the last check
 * before a kill.
 */
static void scan_memory(const struct launched_box *box, const struct memory_source *source,
			ino_t pid_namespace, struct memory_scan *scan)
{
	cleanup_dir DIR *processes = pid_namespace ? opendir("/proc") : fdopendir(open_in_box(box, "/proc"));
	uint64_t private_bytes = 0;
	uint64_t shared_bytes = 0;
	uint64_t largest_bytes = 0;
	for_each_process(process_fd, processes) {
		if (pid_namespace && !counts_in_namespace(pid_namespace, process_fd))
			continue;
		const char *text = read_memory_file(process_fd, source->file, source->private_key);
		if (!text)
			continue;
		uint64_t own =
			(keyed_number(text, source->private_key) + keyed_number(text, source->swapped_key))
			<< 10;
		uint64_t shared = keyed_number(text, source->shared_key) << 10;
		private_bytes += own;
		shared_bytes += shared;
		scan->threads += keyed_number(text, "Threads:");
		uint64_t mapped = keyed_number(text, "RssFile:") << 10;
		if (mapped > scan->most_mapped_bytes)
			scan->most_mapped_bytes = mapped;
		if (own + shared > largest_bytes) {
			largest_bytes = own + shared;
			close_fd(&scan->largest_fd);
			scan->largest_fd = fcntl(process_fd, F_DUPFD_CLOEXEC, 0);
		}
	}
	/* Files in memory may be the same pages as the shared mappings. */
	uint64_t file_bytes = bytes_in_tmpfs(box, "/dev/shm") + bytes_in_tmpfs(box, SANDBOX_CODE);
	scan->bytes = private_bytes + (file_bytes > shared_bytes ? file_bytes : shared_bytes);
}

uint64_t supervise_measure_memory(const struct launched_box *box)
{
	struct memory_scan scan = { .largest_fd = -1 };
	scan_memory(box, &exact_source, 0, &scan);
	close_fd(&scan.largest_fd);
	return scan.bytes;
}

/*
 * Returns false if the process had begun to exit: it then keeps its own status, and the kernel drops the
 * signal.
 */
static bool kill_unless_exiting(int process_fd)
{
	if (pidfd_send_signal(process_fd, SIGKILL, NULL, 0) < 0)
		return false;
	const char *status = read_process_file(process_fd, "status", "ShdPnd:");
	return !status || signal_is_pending(status, SIGKILL);
}

/* As the kernel would, kills the largest process until the rest fit. */
static void enforce_memory(const struct launcher_config *config, struct launched_box *box)
{
	uint64_t limit_bytes = box->limits.memory_bytes + (runs_gvisor(config) ? GVISOR_MEMORY_BYTES : 0);
	struct memory_scan scan = { .largest_fd = -1 };
	scan_memory(box, &quick_source, 0, &scan);
	if (scan.most_mapped_bytes > box->most_mapped_bytes)
		box->most_mapped_bytes = scan.most_mapped_bytes;
	if (!runs_gvisor(config) && scan.threads >= box->limits.processes) {
		box->breaches.process_refusals++;
		launched_box_report_breaches(box);
	}
	if (scan.bytes > limit_bytes)
		scan_memory(box, &exact_source, 0, &scan);
	if (scan.bytes > limit_bytes && !runs_gvisor(config))
		scan_memory(box, &exact_source, pid_namespace_of(scan.largest_fd), &scan);
	/* A scan that overlaps the forking of a standby counts some pages twice. */
	if (scan.bytes > limit_bytes && !runs_gvisor(config) && box->standbys.is_on) {
		limit_bytes += standbys_kill(box);
		if (scan.bytes > limit_bytes)
			scan_memory(box, &exact_source, pid_namespace_of(scan.largest_fd), &scan);
	}
	if (scan.bytes > limit_bytes && scan.largest_fd >= 0) {
		box->breaches.memory_kills++;
		launched_box_report_breaches(box);
		if (runs_gvisor(config)) {
			launched_box_kill_gvisor_processes(box);
		} else if (!kill_unless_exiting(scan.largest_fd)) {
			box->breaches.late_memory_kills++;
			launched_box_report_breaches(box);
		}
	}
	close_fd(&scan.largest_fd);
}

static bool has_processes(const struct launcher_config *config, const struct launched_box *box)
{
	if (config->podman) {
		cleanup_dir DIR *processes = fdopendir(open_in_box(box, "/proc"));
		cleanup_fd int first_fd = open_next_process(processes);
		return first_fd >= 0;
	}
	char path[64];
	char children[8];
	snprintf(path, sizeof(path), "/proc/%d/task/%d/children", box->guest_pid, box->guest_pid);
	return read_text_at(AT_FDCWD, path, children, sizeof(children)) != 0;
}

static bool kernel_limits_memory(const struct launcher *launcher)
{
	return launcher->cgroups.version && !runs_gvisor(launcher->config);
}

void supervise_standbys(const struct launcher *launcher, struct launched_box *box)
{
	box->standbys.is_on = true;
	box->standbys.next_check_us = 0;
	if (kernel_limits_memory(launcher))
		standbys_rank(launcher, box);
}

void supervise(const struct launcher *launcher, struct launched_box *box)
{
	if (!kernel_limits_memory(launcher))
		enforce_memory(launcher->config, box);
	else if (box->standbys.is_on)
		standbys_rank(launcher, box);
	supervise_disk(launcher, box);
	if (box->walker_answer_fd < 0 && clock_now_us() > box->woken_us + AWAKE_US)
		box->woken_us = has_processes(launcher->config, box) ? clock_now_us() : 0;
}
