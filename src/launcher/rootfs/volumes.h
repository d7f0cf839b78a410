/*
 * Mounting volumes. The launcher clones a mount of each, and the box's child, which inherits those, attaches
 * them. A volume's content is hostile, so no link is followed on the way to a subpath or to a mount point.
 */
#pragma once

#include "base/error.h"
#include "launcher/protocol/volume_mount.h"

struct box_volumes {
	unsigned count;
	const struct volume_mount *mounts;   /* the request's; valid only until the child is forked */
	int tree_fds[MAX_VOLUME_MOUNTS];     /* detached mounts; closed once the child is forked */
	int lock_fds[MAX_VOLUME_MOUNTS];     /* these keep the volumes from being deleted */
	int writable_fds[MAX_VOLUME_MOUNTS]; /* the mounted folders; -1 for a read-only mount */
};

/* After a failure, @volumes must still be closed. */
int volumes_open(int images_home_fd, const struct volume_mounts *requested, struct box_volumes *volumes,
		 struct error *error);
void volumes_close_trees(struct box_volumes *volumes);
void volumes_close(struct box_volumes *volumes);

/* In the child, before mounts_add_for_box: makes the mount points that fall in the read-only host root. */
int volumes_make_mount_points(const struct box_volumes *volumes, struct error *error);

/* In the child, after mounts_add_for_box. */
int volumes_attach(const struct box_volumes *volumes, struct error *error);
