/* What a child of the launcher mounts on the host root, in a mount namespace of its own. */
#pragma once

#include "launcher/protocol/config.h"
#include "launcher/protocol/requests.h"

/*
 * Mounts a box's /proc, devices, folders, image and host folders. The working directory must be the box's
 * folder. @overlay_fd is -1 on the host root.
 */
int mounts_add_for_box(const struct launcher_config *config, const struct limits *limits,
		       const struct image_key *image, bool inherits_files, int overlay_fd,
		       struct error *error);

/* Mounts empty folders where a box has its own, and no host folder but an interpreter's. */
int mounts_add_for_warm_parent(const struct launcher_config *config, struct error *error);

/* Opens a /proc for the child's own use. It is mounted outside STAGED_ROOT, so the box never sees it. */
int mounts_open_writable_proc(struct error *error);

/* Makes STAGED_ROOT the root, and detaches the rest of the host's filesystem. */
int mounts_pivot_root(struct error *error);
