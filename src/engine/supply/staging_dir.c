#include "engine/supply/staging_dir.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "util/tokens.h"

enum {
	NAME_DIGITS = 18,
	MAX_TRIES = 8,
	DISK_SLACK_BYTES = 256 << 20,
};

int draft_open(struct draft *draft, struct engine *engine, struct error *error)
{
	/* A sweep can take the folder in the moment before it is locked. */
	for (int tries = 0; tries < MAX_TRIES; tries++) {
		draft_clear(draft);
		*draft = (struct draft){ engine, token_new("draft", NAME_DIGITS), .fd = -1 };
		draft->path = g_build_filename(engine->launcher.state_dir, SCRATCH_FOLDER, draft->name, NULL);
		if (mkdir(draft->path, 0700) < 0)
			break;
		draft->fd = open(draft->path, O_DIRECTORY | O_CLOEXEC);
		if (draft->fd >= 0 && flock(draft->fd, LOCK_SH) == 0 && access(draft->path, F_OK) == 0)
			return 0;
	}
	return fail_errno(error, "make a folder in the state directory");
}

int draft_fill(struct draft *draft, const char *inner, int from_fd, uint64_t disk_bytes, int cancel_fd,
	       struct error *error)
{
	cleanup_fd int to_fd = mkdirat(draft->fd, inner, 0700) < 0 && errno != EEXIST
				       ? -1
				       : openat(draft->fd, inner, O_DIRECTORY | O_CLOEXEC);
	if (to_fd < 0)
		return fail_errno(error, "make a folder in the state directory");
	/* The limit is polled, so files may be somewhat past it. This ends a copy of what grows for ever. */
	struct backend *backend = draft->engine->backend;
	return backend->ops->copy_files(backend, from_fd, to_fd, 2 * disk_bytes + DISK_SLACK_BYTES, cancel_fd,
					&draft->bytes, error);
}

void draft_clear(struct draft *draft)
{
	if (!draft->engine)
		return;
	close_fd(&draft->fd);
	if (access(draft->path, F_OK) == 0)
		draft->engine->backend->ops->sweep(draft->engine->backend);
	g_free(draft->name);
	g_free(draft->path);
	*draft = (struct draft){ 0 };
}
