#include "launcher/cgroup/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "base/io.h"

/* The kernel's default period. */
enum {
	CPU_PERIOD_US = 100000
};

struct path {
	char text[128];
};

static struct path path_of(const char *name, const char *file)
{
	struct path path;
	snprintf(path.text, sizeof(path.text), CGROUP_PREFIX "%s/%s", name, file);
	return path;
}

static int parent_of(const struct cgroups *cgroups, enum controller controller)
{
	return cgroups->parent_fds[cgroups->version == 2 ? 0 : controller];
}

int cgroup_create(const struct cgroups *cgroups, const char *name, const struct limits *limits,
		  struct error *error)
{
	for (int i = 0; i < cgroups->parent_count; i++)
		if (mkdirat(cgroups->parent_fds[i], path_of(name, "").text, 0755) < 0)
			return fail_errno(error, "create the cgroup " CGROUP_PREFIX "%s", name);

	uint64_t quota_us = (uint64_t)limits->cpu_millis * (CPU_PERIOD_US / 1000);
	const struct {
		int version;
		enum controller controller;
		const char *file;
		uint64_t value;
		int tolerated; /* an errno: the kernel lacks the file, or the parent's quota is lower */
	} settings[] = {
		{ 1, CONTROLLER_MEMORY, "memory.limit_in_bytes", limits->memory_bytes },
		{ 1, CONTROLLER_MEMORY, "memory.memsw.limit_in_bytes", limits->memory_bytes, ENOENT },
		/* A group inherits a disabled OOM killer, and would then hang at its limit. */
		{ 1, CONTROLLER_MEMORY, "memory.oom_control", 0, EOPNOTSUPP },
		{ 1, CONTROLLER_PIDS, "pids.max", limits->processes },
		{ 1, CONTROLLER_CPU, "cpu.cfs_quota_us", quota_us, EINVAL },
		{ 2, CONTROLLER_MEMORY, "memory.max", limits->memory_bytes },
		{ 2, CONTROLLER_MEMORY, "memory.swap.max", 0, ENOENT },
		{ 2, CONTROLLER_PIDS, "pids.max", limits->processes },
		{ 2, CONTROLLER_CPU, "cpu.max", quota_us },
	};
	for (size_t i = 0; i < LENGTH(settings); i++) {
		if (settings[i].version != cgroups->version ||
		    (settings[i].controller == CONTROLLER_CPU && !cgroups->limits_cpu))
			continue;
		if (write_text_at(parent_of(cgroups, settings[i].controller),
				  path_of(name, settings[i].file).text, "%" PRIu64, settings[i].value) < 0 &&
		    errno != settings[i].tolerated)
			return fail_errno(error, "set the cgroup's %s", settings[i].file);
	}
	return 0;
}

int cgroup_open_join_files(const struct cgroups *cgroups, const char *name, struct frame_fds *fds,
			   struct error *error)
{
	/* A thread that moves itself through "tasks" avoids a lock that can stall for milliseconds. */
	struct path path = path_of(name, cgroups->version == 1 ? "tasks" : "cgroup.procs");
	for (int i = 0; i < cgroups->parent_count; i++) {
		int fd = openat(cgroups->parent_fds[i], path.text, O_WRONLY | O_CLOEXEC);
		if (fd < 0)
			return fail_errno(error, "open the cgroup's %s", path.text);
		fds->fd[fds->count++] = fd;
	}
	return 0;
}

static uint64_t read_counter(int parent_fd, struct path path, const char *key)
{
	char text[512];
	return read_text_at(parent_fd, path.text, text, sizeof(text)) < 0 ? 0 : keyed_number(text, key);
}

void cgroup_add_breaches(const struct cgroups *cgroups, const char *name, struct breaches *breaches)
{
	if (cgroups->version == 0)
		return;
	const char *memory_events = cgroups->version == 1 ? "memory.oom_control" : "memory.events";
	breaches->memory_kills += read_counter(parent_of(cgroups, CONTROLLER_MEMORY),
					       path_of(name, memory_events), "oom_kill ");
	breaches->process_refusals +=
		read_counter(parent_of(cgroups, CONTROLLER_PIDS), path_of(name, "pids.events"), "max ");
}

int cgroup_open_freezer(const struct cgroups *cgroups, const char *name)
{
	char group[96];
	snprintf(group, sizeof(group), CGROUP_PREFIX "%s", name);
	if (cgroups->version != 2 && cgroups->hierarchy_count == cgroups->parent_count)
		return -1;
	int parent_fd = cgroups->parent_fds[cgroups->hierarchy_count - 1];
	if (mkdirat(parent_fd, group, 0755) < 0 && errno != EEXIST)
		return -1;
	return openat(parent_fd, group, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int cgroup_measure_memory(const struct cgroups *cgroups, const char *name, struct memory_use *use)
{
	char path[128];
	char text[4096];
	snprintf(path, sizeof(path), CGROUP_PREFIX "%s/memory.stat", name);
	if (read_text_at(cgroups->parent_fds[CONTROLLER_MEMORY], path, text, sizeof(text)) < 0)
		return -1;
	/* Files in memory are counted with the cache, but cannot be dropped as that can. */
	uint64_t shared_bytes = keyed_number(text, "shmem ");
	uint64_t file_bytes = keyed_number(text, cgroups->version == 1 ? "cache " : "file ");
	use->used_bytes = keyed_number(text, cgroups->version == 1 ? "rss " : "anon ") + shared_bytes;
	use->cache_bytes = file_bytes > shared_bytes ? file_bytes - shared_bytes : 0;
	return 0;
}

FILE *cgroup_open_members(const struct cgroups *cgroups, const char *name)
{
	char path[128];
	snprintf(path, sizeof(path), CGROUP_PREFIX "%s/cgroup.procs", name);
	return fdopen(openat(cgroups->parent_fds[CONTROLLER_MEMORY], path, O_RDONLY | O_CLOEXEC), "r");
}

void cgroup_remove(const struct cgroups *cgroups, const char *name)
{
	/* A group stays busy for a moment after its last process has been reaped. */
	for (int i = 0; i < cgroups->hierarchy_count; i++)
		for (int tries = 0; tries < 20; tries++) {
			if (unlinkat(cgroups->parent_fds[i], path_of(name, "").text, AT_REMOVEDIR) == 0 ||
			    errno != EBUSY)
				break;
			usleep(500);
		}
}

/* Each living launcher has a lock on one byte of each parent folder: the byte at its pid. */
static struct flock owner_lock(pid_t pid, short type)
{
	return (struct flock){ .l_type = type, .l_whence = SEEK_SET, .l_start = pid, .l_len = 1 };
}

int cgroups_lock(struct cgroups *cgroups, struct error *error)
{
	for (int i = 0; i < cgroups->hierarchy_count; i++) {
		/* Opened anew: a descriptor shared with the client would keep the lock after our death. */
		cleanup_fd int fd = openat(cgroups->parent_fds[i], ".", O_DIRECTORY | O_CLOEXEC);
		struct flock lock = owner_lock(getpid(), F_RDLCK);
		if (fd < 0 || fcntl(fd, F_OFD_SETLK, &lock) < 0 ||
		    dup3(fd, cgroups->parent_fds[i], O_CLOEXEC) < 0)
			return fail_errno(error, "lock the parent cgroup");
	}
	return 0;
}

/* The pid of a launcher in another PID namespace means nothing here, but its lock can be seen. */
static bool is_locked(int parent_fd, pid_t owner)
{
	struct flock lock = owner_lock(owner, F_WRLCK);
	return fcntl(parent_fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

/* A pidfd is readable for a zombie too, which a signal would still find. */
static bool has_died(pid_t pid)
{
	cleanup_fd int pidfd = pidfd_open(pid, 0);
	return pidfd < 0 ? errno == ESRCH : poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) > 0;
}

void cgroups_sweep(const struct cgroups *cgroups)
{
	pid_t living = 0; /* one launcher may own thousands */
	for (int i = 0; i < cgroups->hierarchy_count; i++) {
		cleanup_dir DIR *dir =
			fdopendir(openat(cgroups->parent_fds[i], ".", O_DIRECTORY | O_CLOEXEC));
		for (struct dirent *entry = dir ? readdir(dir) : NULL; entry; entry = readdir(dir)) {
			if (strncmp(entry->d_name, CGROUP_PREFIX, strlen(CGROUP_PREFIX)) != 0)
				continue;
			pid_t owner = (pid_t)strtol(entry->d_name + strlen(CGROUP_PREFIX), NULL, 10);
			if (owner <= 0 || owner == living)
				continue;
			if (has_died(owner) && !is_locked(dirfd(dir), owner))
				unlinkat(dirfd(dir), entry->d_name, AT_REMOVEDIR);
			else
				living = owner;
		}
	}
}
