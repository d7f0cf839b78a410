/* Finding a cgroup beneath which we may make groups: version 2 if it has the controllers, else version 1. */
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "launcher/cgroup/cgroup.h"
#include "launcher/cgroup/cgroup_systemd.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Where version 2 is mounted beside version 1. */
#define UNIFIED "unified"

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

/* The text of /proc/self/cgroup; empty if it cannot be read. */
struct membership {
	char lines[4096];
};

static struct membership read_membership(void)
{
	struct membership membership = { "" };
	read_text_at(AT_FDCWD, "/proc/self/cgroup", membership.lines, sizeof(membership.lines));
	return membership;
}

/* Opens our own group in the hierarchy of @controller (NULL for version 2), if we may write to it. */
static int open_own_group(struct membership membership, const char *controller)
{
	bool unified = !controller || strcmp(controller, UNIFIED) == 0;
	char *rest = membership.lines;
	for (char *line = strsep(&rest, "\n"); line; line = strsep(&rest, "\n")) {
		strsep(&line, ":");
		const char *controllers = strsep(&line, ":");
		if (!line || (unified ? controllers[0] != '\0' : !has_word(controllers, controller)))
			continue;
		char path[PATH_MAX];
		snprintf(path, sizeof(path), CGROUP_ROOT "/%s%s",
			 unified && controller ? controller : controllers, line);
		return access(path, W_OK) < 0 ? -1 : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
	return -1;
}

static void find_version_1(struct cgroups *cgroups)
{
	struct membership membership = read_membership();
	cleanup_fd int memory_fd = open_own_group(membership, controller_names[CONTROLLER_MEMORY]);
	cleanup_fd int pids_fd =
		memory_fd < 0 ? -1 : open_own_group(membership, controller_names[CONTROLLER_PIDS]);
	if (pids_fd < 0)
		return;
	int cpu_fd = open_own_group(membership, controller_names[CONTROLLER_CPU]);
	if (cpu_fd >= 0 && faccessat(cpu_fd, "cpu.cfs_quota_us", F_OK, 0) < 0)
		close_fd(&cpu_fd);
	*cgroups = (struct cgroups){
		.version = 1,
		.limits_cpu = cpu_fd >= 0,
		.parent_count = cpu_fd >= 0 ? 3 : 2,
		.parent_fds = { steal_fd(&memory_fd), steal_fd(&pids_fd), cpu_fd },
	};
	int unified_fd = open_own_group(membership, UNIFIED);
	cgroups->parent_fds[cgroups->parent_count] = unified_fd;
	cgroups->hierarchy_count = cgroups->parent_count + (unified_fd >= 0);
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

/* Version 2 passes controllers only to the children of a group that holds no process itself. */
static void enable_controllers(struct cgroups *cgroups, int *group_fd)
{
	bool with_cpu = false;
	if (offers_limits(*group_fd, "cgroup.subtree_control", &with_cpu) ||
	    (offers_limits(*group_fd, "cgroup.controllers", &with_cpu) &&
	     (mkdirat(*group_fd, OWN_LEAF, 0755) == 0 || errno == EEXIST) &&
	     write_text_at(*group_fd, OWN_LEAF "/cgroup.procs", "0") == 0 &&
	     write_text_at(*group_fd, "cgroup.subtree_control", "+memory +pids%s", with_cpu ? " +cpu" : "") ==
		     0))
		*cgroups = (struct cgroups){ .version = 2,
					     .limits_cpu = with_cpu,
					     .parent_count = 1,
					     .hierarchy_count = 1,
					     .parent_fds = { steal_fd(group_fd) } };
}

static void find_version_2(struct cgroups *cgroups)
{
	cleanup_fd int group_fd = open_own_group(read_membership(), NULL);
	/*
	 * A group that holds other processes is left as it is. It is usable only if its controllers are
	 * enabled already, as the root's are.
	 */
	bool alone = holds_only_us(group_fd);
	bool with_cpu;
	bool usable = alone ? systemd_allows_subgroups()
			    : offers_limits(group_fd, "cgroup.subtree_control", &with_cpu);
	if (!usable) {
		if (!systemd_move_to_scope(alone))
			return;
		close_fd(&group_fd);
		group_fd = open_own_group(read_membership(), NULL);
	}
	enable_controllers(cgroups, &group_fd);
}

static void find_either_version(struct cgroups *cgroups)
{
	struct statfs root;
	if (statfs(CGROUP_ROOT, &root) < 0)
		return;
	if (root.f_type == CGROUP2_SUPER_MAGIC)
		find_version_2(cgroups);
	else
		find_version_1(cgroups);
}

void cgroups_find(struct cgroups *cgroups)
{
	/*
	 * The result is kept: a search can move us to a leaf, where a second launcher's search would find no
	 * controllers.
	 */
	static struct cgroups found;
	if (!found.version)
		find_either_version(&found);
	*cgroups = found;
	for (int i = 0; i < found.hierarchy_count; i++)
		cgroups->parent_fds[i] = fcntl(found.parent_fds[i], F_DUPFD_CLOEXEC, 0);
}
