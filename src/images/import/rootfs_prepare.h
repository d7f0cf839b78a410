/* Private to this folder: from an image's layers to a root that sandboxes can start on. */
#pragma once

#include "images/import/root.h"
#include "util/text.h"

/*
 * Adds mount points and the network's settings, and gives the files of the image's user to our own id.
 * @config is the "config" member of the image's configuration, or NULL. Returns what belongs in
 * DESCRIPTION_FILE.
 */
json_t *rootfs_prepare(struct root *root, const json_t *config, struct error *error);
