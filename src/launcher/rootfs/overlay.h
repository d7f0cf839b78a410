/*
 * A box's root on an OCI image: an overlay, whose upper layer is in the box's folder. The launcher makes it
 * while the box's child is busy with its network, and sends it along with the folder.
 */
#pragma once

#include "launcher/ids/identity.h"
#include "launcher/protocol/requests.h"
#include "launcher/rootfs/host_root.h"

/* Stands in for SANDBOX_WRITABLE_LIST, since all of such a root is writable. */
#define ALL_WRITABLE_LIST STAGE "/all-writable"

/* Checks that this launcher can run the image, if @key names one. */
int overlay_check_key(int images_home_fd, const struct identity *identity, const struct image_key *key,
		      struct error *error);

/* Returns the mount, detached. @work_fd is an empty folder, for this mount alone. */
int overlay_open(int images_home_fd, const struct identity *identity, const struct image_key *key,
		 int folder_fd, int work_fd, struct error *error);
