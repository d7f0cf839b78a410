#include "launcher/storage/disk.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/tree.h"
#include "launcher/storage/stage.h"

enum {
	WALK_INTERVAL_US = 2000000,
	WALK_COST_RATIO = 50,
	LOW_BYTES = 16 << 20,
	LOW_INODES = 16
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

uint64_t disk_room(int fd)
{
	struct statfs status;
	return fstatfs(fd, &status) == 0 ? room_in(&status) : 0;
}

/* A program that meets a full disk often removes its temporary files as it fails, so a little may be free. */
bool disk_is_full(int fd)
{
	struct statfs status;
	if (fstatfs(fd, &status) < 0)
		return false;
	bool lacks_blocks = (uint64_t)status.f_bavail * (uint64_t)status.f_frsize < LOW_BYTES &&
			    status.f_bavail < status.f_blocks / 8;
	return lacks_blocks || (status.f_files > 0 && status.f_ffree < LOW_INODES);
}

static uint64_t measure_room(const struct launcher_config *config, int folder_fd)
{
	struct statfs status;
	uint64_t bytes = disk_room(folder_fd);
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
	else
		watch->freed_bytes += free_bytes - watch->free_bytes;
	watch->free_bytes = free_bytes;

	/*
	 * A rise in free space counts too, since what another box deletes hides what this one writes
	 * meanwhile.
	 */
	uint64_t changed_bytes = watch->lost_bytes + watch->freed_bytes;
	int64_t now_us = clock_now_us();
	return now_us >= watch->next_walk_us || (now_us >= watch->earliest_walk_us && changed_bytes > 0 &&
						 watch->used_bytes + changed_bytes > limit_bytes);
}

struct tally {
	struct disk_use *use;
	int64_t made_since_s;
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
		tally->use->bytes += bytes > DISK_ENTRY_BYTES ? bytes : DISK_ENTRY_BYTES;
	return disk_use_step(tally->use) ? TREE_CONTINUE : TREE_STOP;
}

static void add_folder(struct tally *tally, int dir_fd, const char *path)
{
	tally->use->has_too_deep |= tree_walk(dir_fd, path, add_entry, tally) == TREE_TOO_DEEP;
}

uint64_t disk_measure(int dir_fd, const char *path, uint64_t max_entries)
{
	struct disk_use use = { .entries_left = max_entries ?: UINT64_MAX };
	add_folder(&(struct tally){ &use }, dir_fd, path);
	return use.bytes;
}

void disk_walk_begin(struct disk_watch *watch)
{
	watch->walk_start.time_us = clock_now_us();
	watch->walk_start.lost_bytes = watch->lost_bytes;
	watch->walk_start.freed_bytes = watch->freed_bytes;
}

void disk_walk(const struct disk_watch *watch, const struct launcher_config *config, int folder_fd,
	       struct disk_use *use)
{
	struct tally tally = { use };
	add_folder(&tally, folder_fd, ".");
	tally.made_since_s = watch->started_s;
	char path[64];
	for (size_t i = 0; i < config->mount_count; i++)
		if (name_writable_mount(config, i, path))
			add_folder(&tally, AT_FDCWD, path);
	for (unsigned i = 0; i < watch->volume_count; i++) {
		uint64_t before_bytes = use->bytes;
		if (watch->volume_fds[i] >= 0)
			add_folder(&tally, watch->volume_fds[i], ".");
		use->volume_bytes[i] = use->bytes - before_bytes;
	}
}

bool disk_walk_end(struct disk_watch *watch, const struct disk_use *use, uint64_t limit_bytes)
{
	/* What lies too deep to walk is taken to hold all that the filesystem has lost. */
	uint64_t most_bytes = watch->used_bytes + watch->walk_start.lost_bytes;
	uint64_t bytes = use->has_too_deep && use->bytes < most_bytes ? most_bytes : use->bytes;
	bool has_grown = bytes > watch->used_bytes;

	int64_t end_us = clock_now_us();
	int64_t cost_us = end_us - watch->walk_start.time_us;
	watch->used_bytes = bytes;
	watch->lost_bytes -= watch->walk_start.lost_bytes;
	watch->freed_bytes -= watch->walk_start.freed_bytes;
	watch->next_walk_us = end_us + WALK_INTERVAL_US + WALK_COST_RATIO * cost_us;
	/*
	 * Pause for as long as the walk took. Otherwise another box's writes would keep a core busy
	 * walking this box.
	 */
	watch->earliest_walk_us = has_grown ? 0 : end_us + cost_us;
	return has_grown && bytes > limit_bytes;
}
