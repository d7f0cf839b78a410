/*
 * Whose disk limit the new files in a shared volume count against.
 *
 * A file does not say which box made it, but the kernel counts the bytes that each process writes to disk.
 * When a walk finds that a volume has grown, the box is first charged for as much of that as it has itself
 * written meanwhile, anywhere. Of the rest it is excused as much as the other boxes on that volume have
 * written, each up to its own limit. Growth that no box is seen to have caused, such as empty files, counts
 * against every one of them. So however code hides its writes, a box exceeds its limit by no more than the
 * limits of the other boxes that are writing.
 */
#pragma once

#include <sys/types.h>

#include "launcher/storage/disk.h"

struct launched_box;

/* Bytes written since the last finished walk began. */
struct recent_writes {
	uint64_t bytes;
	uint64_t before_walk_bytes; /* those of them that came before the current walk began */
};

/* One box's view of one writable mount. */
struct volume_account {
	ino_t volume_inode;         /* 0 for a read-only mount */
	uint64_t bytes;             /* of new files in the folder, at the last walk */
	uint64_t excused_bytes;     /* the part of @bytes that other boxes wrote */
	uint64_t unexplained_bytes; /* the part that no box has yet been seen to write */
	struct recent_writes own, others;
};

struct shared_volumes {
	int guest_io_fd; /* the guest's /proc/PID/io; -1 if the box has no writable volume */
	int control_fd;  /* keeps the guest from exiting before its count has been read for the last time */
	uint64_t written_bytes;
	struct volume_account accounts[MAX_VOLUME_MOUNTS];
};

/*
 * Call before the guest starts: it makes itself undumpable, and an ordinary user then cannot open its
 * /proc/PID/io.
 */
void shared_volumes_open(struct launched_box *box, int control_fd);
void shared_volumes_close(struct shared_volumes *shared);

/* Reads how much @writer has written, and notes that in its own accounts and in those of the other @boxes. */
void shared_volumes_count_writes(struct launched_box *boxes, struct launched_box *writer);

/*
 * Call these before and after each walk of @box's files. The second takes what other @boxes wrote out of
 * @use.
 */
void shared_volumes_walk_begin(struct launched_box *box);
void shared_volumes_walk_end(struct launched_box *boxes, struct launched_box *box, struct disk_use *use);
