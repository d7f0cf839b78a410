#include "launcher/disk.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/tree.h"
#include "launcher/image.h"

enum {
	WALK_INTERVAL_US = 2000000,
	WALK_COST_RATIO = 50
};

static uint64_t room_in(const struct statfs *status)
{
	return (uint64_t)status->f_bfree * (uint64_t)status->f_frsize +
	       (uint64_t)status->f_ffree * DISK_ENTRY_BYTES;
}

static bool name_writable_mount(const struct launcher_config *config, size_t index, char path[64])
{
	snprintf(path, 64, STAGED_MOUNT_FORMAT, index);
	return config->mounts[index].writable;
}

static uint64_t measure_room(const struct launcher_config *config, int folder_fd)
{
	struct statfs status;
	uint64_t bytes = fstatfs(folder_fd, &status) == 0 ? room_in(&status) : 0;
	char path[64];
	for (size_t i = 0; i < config->mount_count; i++)
		if (name_writable_mount(config, i, path) && statfs(path, &status) == 0)
			bytes += room_in(&status);
	return bytes;
}

void disk_watch_start(struct disk_watch *watch, const struct launcher_config *config, int folder_fd)
{
	*watch = (struct disk_watch){
		.started_s = time(NULL),
		.free_bytes = measure_room(config, folder_fd),
		.next_walk_us = clock_now_us() + WALK_INTERVAL_US,
	};
}

bool disk_walk_is_due(struct disk_watch *watch, const struct launcher_config *config, int folder_fd,
		      uint64_t limit_bytes)
{
	uint64_t free_bytes = measure_room(config, folder_fd);
	if (free_bytes < watch->free_bytes)
		watch->lost_bytes += watch->free_bytes - free_bytes;
	watch->free_bytes = free_bytes;
	return (watch->lost_bytes > 0 && watch->used_bytes + watch->lost_bytes > limit_bytes) ||
	       clock_now_us() >= watch->next_walk_us;
}

struct tally {
	uint64_t bytes;
	int64_t made_since_s;
	uint64_t entries, max_entries; /* 0 for no limit */
};

static enum tree_step add_entry(const struct tree_entry *entry, void *user)
{
	struct tally *tally = user;
	const struct statx *status = &entry->status;
	int64_t made_s = status->stx_mask & STATX_BTIME ? status->stx_btime.tv_sec : status->stx_ctime.tv_sec;
	uint64_t bytes = status->stx_blocks * 512;
	if (!S_ISDIR(status->stx_mode) && status->stx_nlink > 1)
		bytes /= status->stx_nlink;
	if (made_s >= tally->made_since_s)
		tally->bytes += bytes > DISK_ENTRY_BYTES ? bytes : DISK_ENTRY_BYTES;
	return ++tally->entries == tally->max_entries ? TREE_STOP : TREE_CONTINUE;
}

uint64_t disk_measure(int dir_fd, const char *path, uint64_t max_entries)
{
	struct tally tally = { .max_entries = max_entries };
	tree_walk(dir_fd, path, add_entry, &tally);
	return tally.bytes;
}

bool disk_walk(struct disk_watch *watch, const struct launcher_config *config, int folder_fd,
	       uint64_t unnamed_bytes, uint64_t limit_bytes)
{
	int64_t start_us = clock_now_us();
	struct tally tally = { .bytes = unnamed_bytes };
	bool hidden = tree_walk(folder_fd, ".", add_entry, &tally) == TREE_TOO_DEEP;
	tally.made_since_s = watch->started_s;
	char path[64];
	for (size_t i = 0; i < config->mount_count; i++)
		if (name_writable_mount(config, i, path))
			hidden |= tree_walk(AT_FDCWD, path, add_entry, &tally) == TREE_TOO_DEEP;
	for (unsigned i = 0; i < watch->volume_count; i++)
		if (watch->volume_fds[i] >= 0)
			hidden |= tree_walk(watch->volume_fds[i], ".", add_entry, &tally) == TREE_TOO_DEEP;

	/* What lies too deep to walk is taken to hold all that the filesystem has lost. */
	if (hidden && tally.bytes < watch->used_bytes + watch->lost_bytes)
		tally.bytes = watch->used_bytes + watch->lost_bytes;

	bool exceeded = tally.bytes > limit_bytes && tally.bytes > watch->used_bytes;
	int64_t end_us = clock_now_us();
	watch->used_bytes = tally.bytes;
	watch->lost_bytes = 0;
	watch->next_walk_us = end_us + WALK_INTERVAL_US + WALK_COST_RATIO * (end_us - start_us);
	return exceeded;
}
