/* What a sandbox may use, and how often it has tried to use more. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

struct limits {
	uint64_t memory_bytes;
	uint64_t disk_bytes;
	uint32_t cpu_millis; /* thousandths of a core */
	uint32_t processes;  /* threads count too */
};

/* The number of cores that programs inside should plan for. */
static inline unsigned limits_cores(const struct limits *limits)
{
	return (limits->cpu_millis + 999) / 1000;
}

/* A context's standby that has no more memory of its own than this is not killed to make room. */
static inline uint64_t limits_standby_bytes(const struct limits *limits)
{
	return (16 << 20) + limits->memory_bytes / 128;
}

/*
 * A sandbox that uses less than this is too far from its limit for its standbys to need ranking (see
 * launcher/standbys.h).
 */
static inline uint64_t limits_standby_watch_bytes(const struct limits *limits)
{
	return limits->memory_bytes / 4;
}

/* How often a box has met each limit, since it was built. */
struct breaches {
	uint64_t memory_kills;
	uint64_t late_memory_kills; /* those whose process was exiting already */
	/* The kernel's kills of contexts' standbys. A back end leaves them out of @memory_kills. */
	uint64_t standby_kills;
	uint64_t disk_kills;
	uint64_t process_refusals;
};

struct memory_use {
	uint64_t used_bytes;
	uint64_t cache_bytes; /* cached files, which @used_bytes leaves out */
	/*
	 * Without cgroups: the most bytes of files that any one process was seen to map, since the box was
	 * last idle.
	 */
	uint64_t most_mapped_bytes;
};

/* The part of the limits that each process of user code applies to itself, in walls_confine. */
struct confinement {
	uint64_t data_bytes; /* 0 where a cgroup limits memory */
	uint64_t file_bytes;
	uint32_t processes;
	bool refuse_setid; /* a host folder is writable */
	bool small_pages;  /* no transparent huge pages */
	bool pinned;       /* no cgroup limits CPU time, so @cpus does */
	cpu_set_t cpus;
};
