/* What a child of the launcher mounts on the image, in a mount namespace of its own. */
#pragma once

#include "launcher/protocol/config.h"
#include "launcher/protocol/requests.h"

/* A sandbox's. The working directory must be its folder. @overlay_fd is -1 on the host image. */
int mounts_add_for_box(const struct launcher_config *config, const struct limits *limits,
		       const struct image_key *image, bool inherits_files, int overlay_fd,
		       struct error *error);

/* A warm parent's: empty ones, and no host folder but an interpreter's. */
int mounts_add_for_warm_parent(const struct launcher_config *config, struct error *error);

/* A /proc for the child's own use. It is mounted in the host's root, so the sandbox never sees it. */
int mounts_open_writable_proc(struct error *error);

/* Makes the image the root, and lets go of all else. */
int mounts_pivot_root(struct error *error);
