#include "launcher/supervise_disk.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/io.h"
#include "launcher/inspect.h"
#include "launcher/podman/podman_init.h"

/* The longest that disk use goes unchecked while the processes killed for it are dying. */
enum {
	KILL_TIMEOUT_MS = 1000
};

/* The most files and descriptors that the launcher looks at itself. They take about as long as a fork. */
enum {
	SMALL_WALK_ENTRIES = 500
};

/*
 * Open files with no name, which a walk would miss. Children inherit open files, so each is counted only
 * once, for as long as @seen has room.
 */
struct unnamed_files {
	dev_t device;                   /* the only one that counts, or 0 for all */
	dev_t shm_device, memfd_device; /* left to the memory limit; or 0 */
	size_t count;
	ino_t seen[256];
};

static void add_unnamed_files(int process_fd, struct unnamed_files *files, struct disk_use *use)
{
	cleanup_dir DIR *fds = fdopendir(openat(process_fd, "fd", O_DIRECTORY | O_CLOEXEC));
	for (struct dirent *entry = fds ? readdir(fds) : NULL; entry && disk_use_step(use);
	     entry = readdir(fds)) {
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
		use->bytes += (uint64_t)status.st_blocks * 512;
	}
}

/* Closes @opened_fd. Returns 0 if that is -1. */
static dev_t device_of(int opened_fd)
{
	struct stat status;
	cleanup_fd int fd = opened_fd;
	return fstat(fd, &status) < 0 ? 0 : status.st_dev;
}

/*
 * SIGKILL stays pending until its process has gone, and the podman init's signal until the container's
 * processes have.
 */
static bool is_kill_in_progress(const struct launcher_config *config, const struct launched_box *box)
{
	if (runs_gvisor(config)) {
		char path[32];
		snprintf(path, sizeof(path), "/proc/%d/status", box->guest_pid);
		return signal_is_pending(read_process_file(AT_FDCWD, path, "ShdPnd:") ?: "",
					 PODMAN_INIT_KILL_SIGNAL);
	}
	bool any_dying = false;
	cleanup_dir DIR *processes = fdopendir(open_in_box(box, "/proc"));
	for_each_process(process_fd, processes)
		any_dying =
			any_dying ||
			signal_is_pending(read_process_file(process_fd, "status", "ShdPnd:") ?: "", SIGKILL);
	return any_dying;
}

/* The result's entries_left is 0 if @max_entries was not enough. */
static struct disk_use measure_disk_use(const struct launcher *launcher, const struct launched_box *box,
					uint64_t max_entries)
{
	/* Without a cgroup, nothing else counts a memfd that is not mapped. */
	struct unnamed_files unnamed = {
		.shm_device = device_of(open_in_box(box, "/dev/shm")),
		.memfd_device = launcher->cgroups.version ? device_of(memfd_create("", MFD_CLOEXEC)) : 0,
	};
	/* gVisor holds all of the box's memory in such a file. */
	struct stat folder;
	if (runs_gvisor(launcher->config) && fstat(box->folder_fd, &folder) == 0)
		unnamed.device = folder.st_dev;

	struct disk_use use = { .entries_left = max_entries };
	cleanup_dir DIR *processes = fdopendir(open_in_box(box, "/proc"));
	for_each_process(process_fd, processes)
		add_unnamed_files(process_fd, &unnamed, &use);
	disk_walk(&box->disk, launcher->config, box->folder_fd, &use);
	return use;
}

static int compare_fds(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/*
 * A walker that held other boxes' sockets open would delay the end of those boxes. The descriptors that it
 * keeps are not renumbered.
 */
static void close_unneeded_fds(const struct launched_box *box, int answer_fd)
{
	int kept[3 + MAX_VOLUME_MOUNTS] = { answer_fd, box->folder_fd, box->guest_pidfd };
	memcpy(kept + 3, box->volumes.writable_fds, box->volumes.count * sizeof(int));
	size_t count = 3 + box->volumes.count;
	qsort(kept, count, sizeof(int), compare_fds);
	int first = 0;
	for (size_t i = 0; i < count; first = kept[i++] + 1)
		if (kept[i] > first)
			close_range((unsigned)first, (unsigned)kept[i] - 1, 0);
	close_range((unsigned)first, INT_MAX, 0);
}

static int start_walker(const struct launcher *launcher, struct launched_box *box)
{
	cleanup_pair int ends[2] = { -1, -1 };
	pid_t pid = pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0 ? -1 : fork_into(CLONE_PIDFD, &box->walker_pidfd);
	if (pid < 0)
		return -1;
	if (pid == 0) {
		close_unneeded_fds(box, ends[1]);
		struct disk_use use = measure_disk_use(launcher, box, UINT64_MAX);
		_exit(write_all(ends[1], &use, sizeof(use)) < 0);
	}
	box->walker_answer_fd = steal_fd(&ends[0]);
	return 0;
}

/* Returns true if *@use is known already, and false if a walker has been started. */
static bool begin_walk(const struct launcher *launcher, struct launched_box *box, struct disk_use *use)
{
	disk_walk_begin(&box->disk);
	shared_volumes_walk_begin(box);
	*use = measure_disk_use(launcher, box, SMALL_WALK_ENTRIES);
	if (use->entries_left > 0)
		return true;
	if (start_walker(launcher, box) == 0)
		return false;
	/* The limit must hold even when the host has no process to spare. */
	*use = measure_disk_use(launcher, box, UINT64_MAX);
	return true;
}

/*
 * Returns whether the walker has answered, in *@use. If it has died, the walk is still due, and the next
 * check begins another.
 */
static bool collect_walk(struct launched_box *box, struct disk_use *use)
{
	ssize_t size = read(box->walker_answer_fd, use, sizeof(*use));
	if (size >= 0)
		launched_box_stop_walker(box);
	return size == sizeof(*use);
}

/* Kills every process but the guest, since the walk cannot tell which one wrote. */
static void kill_for_disk_use(const struct launcher_config *config, struct launched_box *box)
{
	cleanup_dir DIR *processes = fdopendir(open_in_box(box, "/proc"));
	if (!processes)
		return;
	box->breaches.disk_kills++;
	box->kill_deadline_us = deadline_after_ms(KILL_TIMEOUT_MS);
	launched_box_report_breaches(box);
	if (runs_gvisor(config)) {
		launched_box_kill_gvisor_processes(box);
		return;
	}
	for_each_process(process_fd, processes)
		pidfd_send_signal(process_fd, SIGKILL, NULL, 0);
}

void supervise_disk(const struct launcher *launcher, struct launched_box *box)
{
	const struct launcher_config *config = launcher->config;
	shared_volumes_count_writes(launcher->boxes, box);
	bool is_due = disk_walk_is_due(&box->disk, config, box->folder_fd, box->limits.disk_bytes);
	bool is_walking = box->walker_answer_fd >= 0;
	if (!is_walking) {
		/*
		 * Processes go on writing between the walk that finds them over the limit and their death. So
		 * that the next run is not killed for that growth, the first walk after they have gone only
		 * sets a new baseline.
		 */
		box->walk_is_baseline = box->kill_deadline_us && !is_kill_in_progress(config, box);
		if (!box->walk_is_baseline && (!is_due || clock_now_us() < box->kill_deadline_us))
			return;
		box->kill_deadline_us = 0;
	}
	struct disk_use use;
	if (!(is_walking ? collect_walk(box, &use) : begin_walk(launcher, box, &use)))
		return;
	shared_volumes_walk_end(launcher->boxes, box, &use);
	if (disk_walk_end(&box->disk, &use, box->limits.disk_bytes) && !box->walk_is_baseline)
		kill_for_disk_use(config, box);
}
