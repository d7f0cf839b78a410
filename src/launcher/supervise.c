#include "launcher/supervise.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/layout.h"
#include "launcher/keeper.h"

/* Longer than the client's interval between wake-ups. */
enum {
	AWAKE_US = 1500000
};

/*
 * The guest, or its keeper, works in the sandbox's root. These paths lead only through mounts that the
 * sandbox cannot alter.
 */
static int open_inside(const struct cell *cell, const char *path)
{
	char full[96];
	snprintf(full, sizeof(full), "/proc/%d/cwd%s", cell->guest_pid, path);
	return open(full, O_DIRECTORY | O_CLOEXEC);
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

/* Once its first thread has exited, a process shows its memory only through the others. */
static bool read_memory_file(int process_fd, const char *name, const char *key, char *text, size_t capacity)
{
	if (read_text_at(process_fd, name, text, capacity) > 0 && strstr(text, key))
		return true;
	cleanup_dir DIR *threads = fdopendir(openat(process_fd, "task", O_DIRECTORY | O_CLOEXEC));
	bool found = false;
	for_each_process(thread_fd, threads)
		found = found || (read_text_at(thread_fd, name, text, capacity) > 0 && strstr(text, key));
	return found;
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

static void take_census(const struct cell *cell, const struct gauge *gauge, struct census *census)
{
	cleanup_dir DIR *processes = fdopendir(open_inside(cell, "/proc"));
	uint64_t private_bytes = 0;
	uint64_t shared_bytes = 0;
	uint64_t largest_bytes = 0;
	for_each_process(process_fd, processes) {
		char text[4096];
		if (!read_memory_file(process_fd, gauge->file, gauge->private_key, text, sizeof(text)))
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
	take_census(cell, &exact_gauge, &census);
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
	take_census(cell, &quick_gauge, &census);
	if (!runs_gvisor(config) && census.threads >= cell->limits.processes) {
		cell->breaches.process_refusals++;
		report(cell);
	}
	if (census.bytes > limit_bytes)
		take_census(cell, &exact_gauge, &census);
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
	dev_t device; /* the only one that counts, or 0 for all */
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
		    status.st_nlink > 0 || (files->device && status.st_dev != files->device))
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

static void enforce_disk(const struct launcher_config *config, struct cell *cell)
{
	if (!disk_walk_is_due(&cell->disk, config, cell->folder_fd, cell->limits.disk_bytes))
		return;
	/* gVisor holds all of the sandbox's memory in such a file. */
	struct stat folder;
	struct unnamed_files unnamed = { 0 };
	if (runs_gvisor(config) && fstat(cell->folder_fd, &folder) == 0)
		unnamed.device = folder.st_dev;
	cleanup_dir DIR *processes = fdopendir(open_inside(cell, "/proc"));
	for_each_process(process_fd, processes)
		add_unnamed_files(process_fd, &unnamed);
	if (!disk_walk(&cell->disk, config, cell->folder_fd, unnamed.bytes, cell->limits.disk_bytes) ||
	    !processes)
		return;

	/* There is no telling which process wrote. */
	cell->breaches.disk_kills++;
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
	enforce_disk(launcher->config, cell);
	if (clock_now_us() > cell->woken_us + AWAKE_US)
		cell->woken_us = has_processes(launcher->config, cell) ? clock_now_us() : 0;
}
