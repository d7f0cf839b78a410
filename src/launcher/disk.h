/*
 * Measuring a sandbox's disk use. Without project quotas the only way is to walk its files, which is slow. So
 * a walk is made only when the filesystem has lost enough room to put the sandbox over its limit, and now and
 * then.
 */
#pragma once

#include <stdint.h>

#include "launcher/config.h"

/* What even an empty file counts as, so that inodes cannot be used up for free. */
enum {
	DISK_ENTRY_BYTES = 4096
};

struct disk_watch {
	const int *volume_fds; /* borrowed: folders that count as host folders do, or -1s */
	unsigned volume_count;
	int64_t started_s;    /* files in host folders count if they were made after this */
	uint64_t free_bytes;  /* when last looked */
	uint64_t lost_bytes;  /* the sum of every fall in that, since the last walk */
	uint64_t used_bytes;  /* at the last walk */
	int64_t next_walk_us; /* the next one that no fall calls for */
};

void disk_watch_start(struct disk_watch *watch, const struct launcher_config *config, int folder_fd);

bool disk_walk_is_due(struct disk_watch *watch, const struct launcher_config *config, int folder_fd,
		      uint64_t limit_bytes);

/*
 * Returns whether use is past the limit and still growing. @unnamed_bytes is held by open files with no name.
 */
bool disk_walk(struct disk_watch *watch, const struct launcher_config *config, int folder_fd,
	       uint64_t unnamed_bytes, uint64_t limit_bytes);

/* The use of a folder's first @max_entries files, counted as a walk counts it. Any process may call. */
uint64_t disk_measure(int dir_fd, const char *path, uint64_t max_entries);
