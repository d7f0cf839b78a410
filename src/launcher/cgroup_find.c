/* Finding cgroups that we may divide: version 2 if it has the controllers, else version 1. */
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "base/io.h"
#include "launcher/cgroup.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Version 2 keeps processes in leaves, so Sandlot's own go here. */
#define OWN_LEAF CGROUP_PREFIX "host"

static const char *const controller_names[CONTROLLER_COUNT] = { "memory", "pids", "cpu" };

static bool has_word(const char *list, const char *word)
{
	size_t length = strlen(word);
	for (const char *found = strstr(list, word); found; found = strstr(found + 1, word))
		if ((found == list || strchr(" ,", found[-1])) && strchr(" ,\n", found[length]))
			return true;
	return false;
}

/* Opens our own group in the hierarchy of @controller (NULL for version 2), if we may write to it. */
static int open_own_group(const char *controller)
{
	char lines[4096];
	if (read_text_at(AT_FDCWD, "/proc/self/cgroup", lines, sizeof(lines)) < 0)
		return -1;
	char *rest = lines;
	for (char *line = strsep(&rest, "\n"); line; line = strsep(&rest, "\n")) {
		strsep(&line, ":");
		const char *controllers = strsep(&line, ":");
		if (!line || (controller ? !has_word(controllers, controller) : controllers[0] != '\0'))
			continue;
		char path[PATH_MAX];
		snprintf(path, sizeof(path), CGROUP_ROOT "/%s%s", controllers, line);
		return access(path, W_OK) < 0 ? -1 : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
	return -1;
}

static void find_version_1(struct cgroups *cgroups)
{
	cleanup_fd int memory_fd = open_own_group(controller_names[CONTROLLER_MEMORY]);
	cleanup_fd int pids_fd = memory_fd < 0 ? -1 : open_own_group(controller_names[CONTROLLER_PIDS]);
	if (pids_fd < 0)
		return;
	int cpu_fd = open_own_group(controller_names[CONTROLLER_CPU]);
	if (cpu_fd >= 0 && faccessat(cpu_fd, "cpu.cfs_quota_us", F_OK, 0) < 0)
		close_fd(&cpu_fd);
	*cgroups = (struct cgroups){
		.version = 1,
		.limits_cpu = cpu_fd >= 0,
		.parent_count = cpu_fd >= 0 ? 3 : 2,
		.parent_fds = { steal_fd(&memory_fd), steal_fd(&pids_fd), cpu_fd },
	};
}

static bool offers_limits(int group_fd, const char *file, bool *with_cpu)
{
	char list[256];
	if (read_text_at(group_fd, file, list, sizeof(list)) < 0)
		return false;
	*with_cpu = has_word(list, controller_names[CONTROLLER_CPU]);
	return has_word(list, controller_names[CONTROLLER_MEMORY]) &&
	       has_word(list, controller_names[CONTROLLER_PIDS]);
}

static bool holds_only_us(int group_fd)
{
	char pids[64];
	char *end = NULL;
	return read_text_at(group_fd, "cgroup.procs", pids, sizeof(pids)) > 0 &&
	       strtol(pids, &end, 10) == getpid() && strcmp(end, "\n") == 0;
}

/* A group that others live in is theirs too, and is left as it is. */
static bool divide(int group_fd, bool *with_cpu)
{
	if (offers_limits(group_fd, "cgroup.subtree_control", with_cpu))
		return true;
	return offers_limits(group_fd, "cgroup.controllers", with_cpu) && holds_only_us(group_fd) &&
	       (mkdirat(group_fd, OWN_LEAF, 0755) == 0 || errno == EEXIST) &&
	       write_text_at(group_fd, OWN_LEAF "/cgroup.procs", "0") == 0 &&
	       write_text_at(group_fd, "cgroup.subtree_control", "+memory +pids%s",
			     *with_cpu ? " +cpu" : "") == 0;
}

static bool take_version_2(struct cgroups *cgroups)
{
	bool with_cpu = false;
	cleanup_fd int group_fd = open_own_group(NULL);
	if (group_fd < 0 || !divide(group_fd, &with_cpu))
		return false;
	*cgroups = (struct cgroups){
		.version = 2, .limits_cpu = with_cpu, .parent_count = 1, .parent_fds = { steal_fd(&group_fd) }
	};
	return true;
}

static bool run_quietly(char *const *argv)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	for (int fd = 0; fd < 3; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	pid_t pid;
	int status = 1;
	if (posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ) == 0)
		waitpid(pid, &status, 0);
	posix_spawn_file_actions_destroy(&actions);
	return status == 0;
}

/* A service that was moved to a scope would slip from its own unit's control, so only sessions ask. */
static bool move_to_scope(void)
{
	char own[4096];
	if (access("/run/systemd/system", F_OK) < 0 ||
	    read_text_at(AT_FDCWD, "/proc/self/cgroup", own, sizeof(own)) < 0 ||
	    (strstr(own, ".service\n") && !strstr(own, "/user@")))
		return false;

	char unit[64];
	char pid[16];
	snprintf(unit, sizeof(unit), "run-sandlot-%d.scope", getpid());
	snprintf(pid, sizeof(pid), "%d", getpid());
	/* clang-format off */
	char *const call[] = {
		"busctl", geteuid() == 0 ? "--system" : "--user", "--timeout=2", "call", "org.freedesktop.systemd1",
		"/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", "StartTransientUnit",
		"ssa(sv)a(sa(sv))", unit, "fail",
		"3", "PIDs", "au", "1", pid, "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed",
		"0", NULL,
	};
	/* clang-format on */
	if (!run_quietly(call))
		return false;

	/* The call returns once the move is queued. */
	for (int waited_ms = 0; waited_ms < 2000; waited_ms++) {
		if (read_text_at(AT_FDCWD, "/proc/self/cgroup", own, sizeof(own)) > 0 && strstr(own, unit))
			return true;
		usleep(1000);
	}
	return false;
}

void cgroups_find(struct cgroups *cgroups)
{
	*cgroups = (struct cgroups){ 0 };
	struct statfs root;
	if (statfs(CGROUP_ROOT, &root) < 0)
		return;
	if (root.f_type != CGROUP2_SUPER_MAGIC)
		find_version_1(cgroups);
	else if (!take_version_2(cgroups) && move_to_scope())
		take_version_2(cgroups);
}
