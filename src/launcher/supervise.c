#include "launcher/supervise.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/layout.h"
#include "launcher/keeper.h"

/* Longer than the client's interval between wake-ups. */
enum {
	AWAKE_US = 1500000
};

/* The longest that disk use goes unjudged while the processes killed for it are dying. */
enum {
	PURGE_PATIENCE_MS = 1000
};

/*
 * The guest, or its keeper, works in the sandbox's root. These paths lead only through mounts that the
 * sandbox cannot alter.
 */
static int open_inside(const struct cell *cell, const char *path)
{
	char full[96];
	snprintf(full, sizeof(full), "/proc/%d/cwd%s", cell->guest_pid, path);
	cleanup_fd int fd = open(full, O_DIRECTORY | O_CLOEXEC);
	/* The kernel reaps the launcher's children at once, so a dead guest's number may be another's by now.
	 */
	bool is_alive = poll(&(struct pollfd){ .fd = cell->guest_pidfd, .events = POLLIN }, 1, 0) == 0;
	return is_alive ? steal_fd(&fd) : -1;
}

/* Opens the next numbered entry of a /proc folder, but for the guest's. Returns -1 at the end. */
static int open_next_process(DIR *dir)
{
	for (struct dirent *entry = dir ? readdir(dir) : NULL; entry; entry = readdir(dir)) {
		int fd = strtol(entry->d_name, NULL, 10) > 1
				 ? openat(dirfd(dir), entry->d_name, O_DIRECTORY | O_CLOEXEC)
				 : -1;
		if (fd >= 0)
			return fd;
	}
	return -1;
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares @fd */
#define for_each_process(fd, dir) for (int fd; ((fd) = open_next_process(dir)) >= 0; close(fd))

static void report(const struct cell *cell)
{
	/* The totals are cumulative, so one that does not fit is made up for by the next. */
	send(cell->lease_fd, &cell->breaches, sizeof(cell->breaches), MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Returns the text of a process's file, which lasts until the next call; or NULL if @key is not in it. */
static const char *read_with_key(int process_fd, const char *name, const char *key)
{
	static char text[PROCESS_STATUS_SIZE];
	return read_text_at(process_fd, name, text, sizeof(text)) > 0 && strstr(text, key) ? text : NULL;
}

/* Once its first thread has exited, a process shows its memory only through the others. */
static const char *read_memory_file(int process_fd, const char *name, const char *key)
{
	const char *text = read_with_key(process_fd, name, key);
	cleanup_dir DIR *threads =
		text ? NULL : fdopendir(openat(process_fd, "task", O_DIRECTORY | O_CLOEXEC));
	for_each_process(thread_fd, threads)
		text = text ?: read_with_key(thread_fd, name, key);
	return text;
}

/* Returns 0 if it cannot be told. */
static ino_t pid_namespace_of(int process_fd)
{
	struct stat status;
	return fstatat(process_fd, "ns/pid", &status, 0) < 0 ? 0 : status.st_ino;
}

/* Whether a process of the host's /proc is in @pid_namespace, is not its guest, and has memory of its own. */
static bool counts_in(ino_t pid_namespace, int process_fd)
{
	if (pid_namespace_of(process_fd) != pid_namespace)
		return false;
	const char *status = read_with_key(process_fd, "status", "\nRssAnon:");
	if (!status)
		return true;
	bool is_guest = strstr(status, "\t1\nNSpgid:");
	return !is_guest && syscall(SYS_kcmp, (pid_t)keyed_number(status, "Pid:"),
				    (pid_t)keyed_number(status, "PPid:"), KCMP_VM, 0, 0) != 0;
}

struct gauge {
	const char *file;
	const char *private_key;
	const char *swapped_key;
	const char *shared_key;
};

/* The quick one counts a page once for each process that maps it; the exact one is slow. */
static const struct gauge quick_gauge = { "status", "RssAnon:", "VmSwap:", "RssShmem:" };
static const struct gauge exact_gauge = { "smaps_rollup", "Pss_Anon:", "SwapPss:", "Pss_Shmem:" };

struct census {
	uint64_t bytes;
	uint64_t threads;
	int largest_fd;
};

static uint64_t bytes_in_tmpfs(const struct cell *cell, const char *path)
{
	struct statfs status;
	cleanup_fd int fd = open_inside(cell, path);
	return fstatfs(fd, &status) < 0 ? 0 : (status.f_blocks - status.f_bfree) * (uint64_t)status.f_bsize;
}

/*
 * Until it executes, a child of vfork shows its parent's memory as its own. Only kcmp can tell, and it takes
 * the host's numbers. So given the sandbox's @pid_namespace, and not 0, this goes through the host's list,
 * which is too long to read for any but the last look before a kill.
 */
static void take_census(const struct cell *cell, const struct gauge *gauge, ino_t pid_namespace,
			struct census *census)
{
	cleanup_dir DIR *processes = pid_namespace ? opendir("/proc") : fdopendir(open_inside(cell, "/proc"));
	uint64_t private_bytes = 0;
	uint64_t shared_bytes = 0;
	uint64_t largest_bytes = 0;
	for_each_process(process_fd, processes) {
		if (pid_namespace && !counts_in(pid_namespace, process_fd))
			continue;
		const char *text = read_memory_file(process_fd, gauge->file, gauge->private_key);
		if (!text)
			continue;
		uint64_t own =
			(keyed_number(text, gauge->private_key) + keyed_number(text, gauge->swapped_key))
			<< 10;
		uint64_t shared = keyed_number(text, gauge->shared_key) << 10;
		private_bytes += own;
		shared_bytes += shared;
		census->threads += keyed_number(text, "Threads:");
		if (own + shared > largest_bytes) {
			largest_bytes = own + shared;
			close_fd(&census->largest_fd);
			census->largest_fd = fcntl(process_fd, F_DUPFD_CLOEXEC, 0);
		}
	}
	/* Files in memory may be the same pages as the shared mappings. */
	uint64_t file_bytes = bytes_in_tmpfs(cell, "/dev/shm") + bytes_in_tmpfs(cell, SANDBOX_CODE);
	census->bytes = private_bytes + (file_bytes > shared_bytes ? file_bytes : shared_bytes);
}

uint64_t supervise_measure_memory(const struct cell *cell)
{
	struct census census = { .largest_fd = -1 };
	take_census(cell, &exact_gauge, 0, &census);
	close_fd(&census.largest_fd);
	return census.bytes;
}

/* The processes that the host sees are gVisor's own, and it would not outlive any of them. */
static void purge_gvisor(const struct cell *cell)
{
	pidfd_send_signal(cell->guest_pidfd, KEEPER_PURGE_SIGNAL, NULL, 0);
}

/* As the kernel would, kills the largest process until the rest fit. */
static void enforce_memory(const struct launcher_config *config, struct cell *cell)
{
	uint64_t limit_bytes = cell->limits.memory_bytes + (runs_gvisor(config) ? GVISOR_MEMORY_BYTES : 0);
	struct census census = { .largest_fd = -1 };
	take_census(cell, &quick_gauge, 0, &census);
	if (!runs_gvisor(config) && census.threads >= cell->limits.processes) {
		cell->breaches.process_refusals++;
		report(cell);
	}
	if (census.bytes > limit_bytes)
		take_census(cell, &exact_gauge, 0, &census);
	if (census.bytes > limit_bytes && !runs_gvisor(config))
		take_census(cell, &exact_gauge, pid_namespace_of(census.largest_fd), &census);
	if (census.bytes > limit_bytes && census.largest_fd >= 0) {
		cell->breaches.memory_kills++;
		report(cell);
		if (runs_gvisor(config))
			purge_gvisor(cell);
		else
			pidfd_send_signal(census.largest_fd, SIGKILL, NULL, 0);
	}
	close_fd(&census.largest_fd);
}

/* Children inherit open files, so each is counted once, as far as the table reaches. */
struct unnamed_files {
	dev_t device;                   /* the only one that counts, or 0 for all */
	dev_t shm_device, memfd_device; /* left to the memory limit; or 0 */
	uint64_t bytes;
	size_t count;
	ino_t seen[256];
};

static void add_unnamed_files(int process_fd, struct unnamed_files *files)
{
	cleanup_dir DIR *fds = fdopendir(openat(process_fd, "fd", O_DIRECTORY | O_CLOEXEC));
	for (struct dirent *entry = fds ? readdir(fds) : NULL; entry; entry = readdir(fds)) {
		struct stat status;
		if (fstatat(dirfd(fds), entry->d_name, &status, 0) < 0 || !S_ISREG(status.st_mode) ||
		    status.st_nlink > 0 || (files->device && status.st_dev != files->device) ||
		    status.st_dev == files->shm_device || status.st_dev == files->memfd_device)
			continue;
		size_t i = 0;
		while (i < files->count && files->seen[i] != status.st_ino)
			i++;
		if (i < files->count)
			continue;
		if (files->count < LENGTH(files->seen))
			files->seen[files->count++] = status.st_ino;
		files->bytes += (uint64_t)status.st_blocks * 512;
	}
}

/* Closes @opened_fd. Returns 0 if that is -1. */
static dev_t device_of(int opened_fd)
{
	struct stat status;
	cleanup_fd int fd = opened_fd;
	return fstat(fd, &status) < 0 ? 0 : status.st_dev;
}

static bool is_pending(const char *status, int signal)
{
	static const char key[] = "\nShdPnd:";
	const char *line = strstr(status, key);
	return line && strtoull(line + strlen(key), NULL, 16) >> (signal - 1) & 1;
}

/* SIGKILL stays pending until its process has gone, and a keeper's signal until it has done the purge. */
static bool is_purging(const struct launcher_config *config, const struct cell *cell)
{
	if (runs_gvisor(config)) {
		char path[32];
		snprintf(path, sizeof(path), "/proc/%d/status", cell->guest_pid);
		return is_pending(read_with_key(AT_FDCWD, path, "ShdPnd:") ?: "", KEEPER_PURGE_SIGNAL);
	}
	bool any_dying = false;
	cleanup_dir DIR *processes = fdopendir(open_inside(cell, "/proc"));
	for_each_process(process_fd, processes)
		any_dying = any_dying ||
			    is_pending(read_with_key(process_fd, "status", "ShdPnd:") ?: "", SIGKILL);
	return any_dying;
}

static void enforce_disk(const struct launcher *launcher, struct cell *cell)
{
	const struct launcher_config *config = launcher->config;
	bool is_due = disk_walk_is_due(&cell->disk, config, cell->folder_fd, cell->limits.disk_bytes);
	/*
	 * Processes write on between the walk that condemns them and their death. So that the next run is not
	 * killed for that growth, the first walk after they have gone only measures.
	 */
	bool only_measures = cell->purge_deadline_us && !is_purging(config, cell);
	if (!only_measures && (!is_due || clock_now_us() < cell->purge_deadline_us))
		return;
	cell->purge_deadline_us = 0;

	/* Without a cgroup, nothing else counts a memfd that is not mapped. */
	struct unnamed_files unnamed = {
		.shm_device = device_of(open_inside(cell, "/dev/shm")),
		.memfd_device = launcher->cgroups.version ? device_of(memfd_create("", MFD_CLOEXEC)) : 0,
	};
	/* gVisor holds all of the sandbox's memory in such a file. */
	struct stat folder;
	if (runs_gvisor(config) && fstat(cell->folder_fd, &folder) == 0)
		unnamed.device = folder.st_dev;
	cleanup_dir DIR *processes = fdopendir(open_inside(cell, "/proc"));
	for_each_process(process_fd, processes)
		add_unnamed_files(process_fd, &unnamed);
	if (!disk_walk(&cell->disk, config, cell->folder_fd, unnamed.bytes, cell->limits.disk_bytes) ||
	    only_measures || !processes)
		return;

	/* There is no telling which process wrote. */
	cell->breaches.disk_kills++;
	cell->purge_deadline_us = deadline_after_ms(PURGE_PATIENCE_MS);
	report(cell);
	if (runs_gvisor(config)) {
		purge_gvisor(cell);
		return;
	}
	rewinddir(processes);
	for_each_process(process_fd, processes)
		pidfd_send_signal(process_fd, SIGKILL, NULL, 0);
}

static bool has_processes(const struct launcher_config *config, const struct cell *cell)
{
	if (config->podman) {
		cleanup_dir DIR *processes = fdopendir(open_inside(cell, "/proc"));
		cleanup_fd int first_fd = open_next_process(processes);
		return first_fd >= 0;
	}
	char path[64];
	char children[8];
	snprintf(path, sizeof(path), "/proc/%d/task/%d/children", cell->guest_pid, cell->guest_pid);
	return read_text_at(AT_FDCWD, path, children, sizeof(children)) != 0;
}

void supervise(const struct launcher *launcher, struct cell *cell)
{
	if (!launcher->cgroups.version || runs_gvisor(launcher->config))
		enforce_memory(launcher->config, cell);
	enforce_disk(launcher, cell);
	if (clock_now_us() > cell->woken_us + AWAKE_US)
		cell->woken_us = has_processes(launcher->config, cell) ? clock_now_us() : 0;
}
