/* A box's cgroups, always beneath the one that Sandlot was started in. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/frame.h"
#include "base/resource_limits.h"

#define CGROUP_PREFIX "sandlot-"

enum controller {
	CONTROLLER_MEMORY,
	CONTROLLER_PIDS,
	CONTROLLER_CPU,
	CONTROLLER_COUNT,
	MAX_HIERARCHIES
};

struct cgroups {
	int version; /* 1 or 2; or 0 when none can be used */
	bool limits_cpu;
	int parent_count; /* version 1 has a hierarchy for each controller, version 2 one for all */
	/*
	 * One more than @parent_count where version 2 is mounted beside version 1. A group is made there only
	 * to be frozen.
	 */
	int hierarchy_count;
	int parent_fds[MAX_HIERARCHIES];
};

/* Finds where groups can be made, asking systemd for a scope if need be. Call before any thread starts. */
void cgroups_find(struct cgroups *cgroups);

int cgroup_create(const struct cgroups *cgroups, const char *name, const struct limits *limits,
		  struct error *error);

/* Appends to @fds the files that a process writes "0" to in order to join. */
int cgroup_open_join_files(const struct cgroups *cgroups, const char *name, struct frame_fds *fds,
			   struct error *error);

/* Adds the memory kills and refused forks that the kernel has counted. Any thread may call this. */
void cgroup_add_breaches(const struct cgroups *cgroups, const char *name, struct breaches *breaches);

/* Opens the version 2 group in which the box can be frozen, or returns -1. Any thread may call this. */
int cgroup_open_freezer(const struct cgroups *cgroups, const char *name);
/* Any thread may call this. */
int cgroup_measure_memory(const struct cgroups *cgroups, const char *name, struct memory_use *use);

/* Opens the list of the box's processes, one pid to a line; or returns NULL. */
FILE *cgroup_open_members(const struct cgroups *cgroups, const char *name);

void cgroup_remove(const struct cgroups *cgroups, const char *name);

/*
 * Marks the caller's groups as in use: for as long as it lives no sweep removes them, even from another PID
 * namespace.
 */
int cgroups_lock(struct cgroups *cgroups, struct error *error);

/* Removes the groups of launchers that have died. A name begins with its launcher's pid. */
void cgroups_sweep(const struct cgroups *cgroups);
