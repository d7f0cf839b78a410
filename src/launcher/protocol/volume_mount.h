/* The volumes that one box mounts. */
#pragma once

#include <stdint.h>

#include "base/layout.h"

enum {
	MAX_VOLUME_MOUNTS = 8,
	VOLUME_ID_SIZE = 48,
	VOLUME_PATH_SIZE = 256,
};

struct volume_mount {
	char id[VOLUME_ID_SIZE];
	char path[VOLUME_PATH_SIZE];    /* in the box; absolute */
	char subpath[VOLUME_PATH_SIZE]; /* in the volume; relative, or "" */
	uint32_t read_only;
};

struct volume_mounts {
	uint32_t count;
	struct volume_mount items[MAX_VOLUME_MOUNTS];
};
