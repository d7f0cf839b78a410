/* What is asked of a live sandbox's cgroups. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "launcher/cgroup/cgroup.h"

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
