#include "engine/supply/staging_dir.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/state_dir.h"
#include "util/tokens.h"

enum {
	NAME_DIGITS = 18,
	MAX_TRIES = 8,
	DISK_SLACK_BYTES = 256 << 20,
};

int staging_dir_open(struct staging_dir *staging, struct engine *engine, struct error *error)
{
	/* The launcher's sweep can remove the folder in the moment before it is locked. */
	for (int tries = 0; tries < MAX_TRIES; tries++) {
		staging_dir_clear(staging);
		*staging = (struct staging_dir){ engine, token_new("staging", NAME_DIGITS), .fd = -1 };
		staging->path = g_build_filename(engine->state_dir, SCRATCH_FOLDER, staging->name, NULL);
		if (mkdir(staging->path, 0700) < 0)
			break;
		staging->fd = open(staging->path, O_DIRECTORY | O_CLOEXEC);
		if (staging->fd >= 0 && flock(staging->fd, LOCK_SH) == 0 && access(staging->path, F_OK) == 0)
			return 0;
	}
	return fail_errno(error, "make a folder in the state directory");
}

int staging_dir_fill(struct staging_dir *staging, const char *inner, int from_fd, uint64_t disk_bytes,
		     int cancel_fd, struct error *error)
{
	cleanup_fd int to_fd = mkdirat(staging->fd, inner, 0700) < 0 && errno != EEXIST
				       ? -1
				       : openat(staging->fd, inner, O_DIRECTORY | O_CLOEXEC);
	if (to_fd < 0)
		return fail_errno(error, "make a folder in the state directory");
	/*
	 * The disk limit is polled, so the files may be somewhat past it. The cap only ends the copy of a
	 * file that keeps growing.
	 */
	struct backend *backend = staging->engine->backend;
	return backend->ops->copy_files(backend, from_fd, to_fd, 2 * disk_bytes + DISK_SLACK_BYTES, cancel_fd,
					&staging->bytes, error);
}

void staging_dir_clear(struct staging_dir *staging)
{
	if (!staging->engine)
		return;
	close_fd(&staging->fd);
	if (access(staging->path, F_OK) == 0)
		staging->engine->backend->ops->sweep(staging->engine->backend);
	g_free(staging->name);
	g_free(staging->path);
	*staging = (struct staging_dir){ 0 };
}
