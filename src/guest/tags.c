#include "guest/tags.h"

#include <signal.h>

#include "walls/walls.h"

/*
 * Added to the tag of a process already killed, which may linger as a zombie. tag_of still gives its run's
 * tag.
 */
#define KILLED_FLAG (1ULL << 32)

enum {
	MAX_PASSES = 1000
};

static int set_tag_limit(pid_t pid, rlim_t value)
{
	struct rlimit limit;
	if (prlimit(pid, walls_tag_resource(), NULL, &limit) < 0)
		return -1;
	limit.rlim_cur = value;
	return prlimit(pid, walls_tag_resource(), &limit, NULL);
}

int tag_set(pid_t pid, uint32_t tag)
{
	return set_tag_limit(pid, tag);
}

uint32_t tag_of(pid_t pid)
{
	struct rlimit limit;
	if (prlimit(pid, walls_tag_resource(), NULL, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
		return 0;
	return (uint32_t)limit.rlim_cur;
}

bool tag_is_in_use(uint32_t tag)
{
	cleanup_dir DIR *processes = opendir("/proc");
	for (struct dirent *entry = processes ? readdir(processes) : NULL; entry; entry = readdir(processes))
		if (tag_of((pid_t)strtol(entry->d_name, NULL, 10)) == tag)
			return true;
	return false;
}

/* Returns whether a tagged process might have had a child that this pass did not see. */
static bool signal_once(DIR *processes, uint32_t tag, int signal, pid_t spared)
{
	bool needs_another_pass = false;
	rewinddir(processes);
	for (struct dirent *entry = readdir(processes); entry; entry = readdir(processes)) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct rlimit limit;
		if (pid <= 1 || pid == spared)
			continue;
		if (prlimit(pid, walls_tag_resource(), NULL, &limit) < 0) {
			needs_another_pass = true;
		} else if (limit.rlim_cur == tag) {
			kill(pid, signal);
			if (signal == SIGKILL)
				set_tag_limit(pid, tag | KILLED_FLAG);
			needs_another_pass = true;
		}
	}
	return needs_another_pass;
}

void tag_signal(uint32_t tag, int signal, pid_t spared)
{
	/* A process with SIGKILL pending cannot fork, so a pass that finds nobody new is the last. */
	cleanup_dir DIR *processes = opendir("/proc");
	int passes = signal == SIGKILL ? MAX_PASSES : 1;
	while (processes && passes-- > 0 && signal_once(processes, tag, signal, spared))
		continue;

	/* If some process of the run may have been missed, kill every process in the box. */
	if (signal == SIGKILL && (!processes || passes < 0))
		kill(-1, SIGKILL);
}
