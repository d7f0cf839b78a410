/*
 * Measuring a box's disk use. Without project quotas the only way is to walk its files, which is slow. So a
 * walk is made when the filesystem's free space has changed enough that the box could be over its limit, and
 * otherwise only every few seconds.
 */
#pragma once

#include <stdint.h>

#include "launcher/protocol/config.h"
#include "launcher/protocol/volume_mount.h"

/* What even an empty file counts as, so that inodes cannot be used up for free. */
enum {
	DISK_ENTRY_BYTES = 4096
};

struct disk_watch {
	const int *volume_fds; /* borrowed: the folder of each writable volume, or -1 */
	unsigned volume_count;
	int64_t started_s;   /* files in host folders and volumes count if made since then */
	uint64_t free_bytes; /* at the last check */
	/* The sums of every fall and of every rise in @free_bytes, since the last finished walk began. */
	uint64_t lost_bytes, freed_bytes;
	uint64_t used_bytes;      /* at the last walk */
	int64_t next_walk_us;     /* when a walk is due even if free space has not changed */
	int64_t earliest_walk_us; /* no walk starts before this */
	struct {
		int64_t time_us;
		uint64_t lost_bytes, freed_bytes;
	} walk_start;
};

/* What a walk has found so far. */
struct disk_use {
	uint64_t bytes;
	uint64_t volume_bytes[MAX_VOLUME_MOUNTS]; /* the part of @bytes that is in each volume */
	uint64_t entries_left;                    /* how many more it may look at; at 0 it is unfinished */
	bool has_too_deep;                        /* some files lie too deep to walk */
};

/* Counts one more entry as looked at. False once the walk must stop. */
static inline bool disk_use_step(struct disk_use *use)
{
	return use->entries_left > 0 && --use->entries_left > 0;
}

/* The free space of the filesystem that @fd is on, with DISK_ENTRY_BYTES for each free inode. */
uint64_t disk_room(int fd);

void disk_watch_start(struct disk_watch *watch, const struct launcher_config *config, int folder_fd);

bool disk_walk_is_due(struct disk_watch *watch, const struct launcher_config *config, int folder_fd,
		      uint64_t limit_bytes);

/* A walk takes these three calls. The second, which adds the box's files to @use, may be made in a child. */
void disk_walk_begin(struct disk_watch *watch);
void disk_walk(const struct disk_watch *watch, const struct launcher_config *config, int folder_fd,
	       struct disk_use *use);
/* Returns whether use is past the limit and still growing. */
bool disk_walk_end(struct disk_watch *watch, const struct disk_use *use, uint64_t limit_bytes);

/* Whether the filesystem that @fd is on has too little room left for ordinary work. Any process may call. */
bool disk_is_full(int fd);

/* The use of a folder's first @max_entries files (0 for all), as a walk counts it. Any process may call. */
uint64_t disk_measure(int dir_fd, const char *path, uint64_t max_entries);
