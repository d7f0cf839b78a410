/*
 * A staging dir is a folder being prepared in the state directory's scratch space. It becomes a sandbox's
 * files, a snapshot or a volume by one rename. If we crash before that, the launcher sweeps it away.
 */
#pragma once

#include "engine/supply/engine.h"

struct staging_dir {
	struct engine *engine; /* NULL until it is opened */
	char *name;
	char *path;
	int fd;         /* locked, against sweeps */
	uint64_t bytes; /* copied into it, as the disk limit counts them */
};

int staging_dir_open(struct staging_dir *staging, struct engine *engine, struct error *error);

/*
 * Copies the sandbox's folder at @from_fd to the subfolder @inner of @staging, which may be ".". @disk_bytes
 * is the limit that those files were made under. @cancel_fd is as for a back end's copy_files.
 */
int staging_dir_fill(struct staging_dir *staging, const char *inner, int from_fd, uint64_t disk_bytes,
		     int cancel_fd, struct error *error);

/* Removes the folder, unless it has been renamed away. Accepts a zeroed @staging. */
void staging_dir_clear(struct staging_dir *staging);
#define cleanup_staging_dir __attribute__((cleanup(staging_dir_clear)))
