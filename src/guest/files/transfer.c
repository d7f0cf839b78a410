#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/io.h"
#include "guest/files/worker.h"

static char chunk[1 + FILE_CHUNK_BYTES];

static int require_regular(const char *path, const struct stat *status, struct error *error)
{
	if (S_ISREG(status->st_mode))
		return 0;
	return fail(error, ERROR_INVALID, "%s is %s", path,
		    S_ISDIR(status->st_mode) ? "a directory" : "not a regular file");
}

/* Looks first, because merely opening a FIFO would release whoever waits to write to it. */
static int open_regular(const char *path, struct stat *status, struct error *error)
{
	if (stat(path, status) == 0 && require_regular(path, status, error) < 0)
		return -1;
	cleanup_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, status) < 0)
		return fail_errno(error, "read %s", path);
	return require_regular(path, status, error) < 0 ? -1 : steal_fd(&fd);
}

int read_file(const struct file_request *request, struct file_reply *reply)
{
	struct stat status;
	cleanup_fd int fd = open_regular(request->path, &status, &reply->error);
	if (fd < 0)
		return -1;
	reply->info = info_of(&status);
	begin_stream(reply);

	/* What a file gains from now on is left out. Those in /proc have content but no size. */
	int64_t offset = request->offset < 0 ? MAX(status.st_size + request->offset, 0) : request->offset;
	int64_t left = (status.st_size ? status.st_size : INT64_MAX) - offset;
	if (request->length >= 0)
		left = MIN(left, request->length);
	chunk[0] = FILE_CHUNK_DATA;
	while (left > 0) {
		ssize_t size = pread(fd, chunk + 1, (size_t)MIN(left, FILE_CHUNK_BYTES), offset);
		if (size == 0)
			break;
		if (size < 0 || frame_send(CHANNEL_FD, chunk, 1 + (size_t)size, NULL) < 0)
			return fail_errno(&reply->error, "read %s", request->path);
		offset += size;
		left -= size;
	}
	return 0;
}

/* An upload has no name until it is whole, so however it ends, it leaves nothing behind. */
struct draft {
	int fd;
	char path[PATH_MAX];
	char temporary[PATH_MAX + 64];
	bool named;
};

static void draft_clear(struct draft *draft)
{
	if (draft->named)
		unlink(draft->temporary);
	close_fd(&draft->fd);
}

/* Unlike realpath, this gets to the end of a link whose target is still to be made. */
static int follow_links(char path[PATH_MAX])
{
	for (int hops = 0; hops < MAXSYMLINKS; hops++) {
		char target[PATH_MAX];
		ssize_t length = readlink(path, target, sizeof(target));
		if (length <= 0)
			return 0;
		char *start = target[0] == '/' ? path : strrchr(path, '/') + 1;
		if (length >= path + PATH_MAX - start) {
			errno = ENAMETOOLONG;
			return -1;
		}
		*(char *)mempcpy(start, target, (size_t)length) = '\0';
	}
	errno = ELOOP;
	return -1;
}

static int draft_open(struct draft *draft, mode_t mode)
{
	char folder[PATH_MAX];
	snprintf(folder, sizeof(folder), "%.*s/", (int)(strrchr(draft->path, '/') - draft->path),
		 draft->path);
	snprintf(draft->temporary, sizeof(draft->temporary), "%s" UPLOAD_PREFIX "%d-%lld", folder, getpid(),
		 (long long)clock_now_us());
	umask(0);
	draft->fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	/* NFS, for one, has no files without names. */
	if (draft->fd < 0 && errno == EOPNOTSUPP) {
		draft->fd = open(draft->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
		draft->named = draft->fd >= 0;
	}
	return draft->fd < 0 ? -1 : 0;
}

static int draft_commit(struct draft *draft)
{
	char self[32];
	snprintf(self, sizeof(self), "/proc/self/fd/%d", draft->fd);
	if (!draft->named) {
		/* A link raises no event for writing, which watchers expect. A new time does. */
		if (linkat(AT_FDCWD, self, AT_FDCWD, draft->path, AT_SYMLINK_FOLLOW) == 0) {
			struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_nsec = UTIME_NOW } };
			utimensat(AT_FDCWD, draft->path, times, AT_SYMLINK_NOFOLLOW);
			return 0;
		}
		if (errno != EEXIST ||
		    linkat(AT_FDCWD, self, AT_FDCWD, draft->temporary, AT_SYMLINK_FOLLOW) < 0)
			return -1;
	}
	draft->named = rename(draft->temporary, draft->path) < 0;
	return draft->named ? -1 : 0;
}

static int receive_content(int fd, const char *path, struct error *error)
{
	for (;;) {
		ssize_t size = frame_receive_some(CHANNEL_FD, chunk, sizeof(chunk), NULL);
		if (size <= 0)
			return fail(error, ERROR_CANCELLED, "the upload of %s was abandoned", path);
		if (chunk[0] == FILE_CHUNK_END)
			return 0;
		const char *name_end =
			chunk[0] == FILE_CHUNK_ATTRIBUTE ? memchr(chunk, '\0', (size_t)size) : NULL;
		if (name_end &&
		    fsetxattr(fd, chunk + 1, name_end + 1, (size_t)(chunk + size - name_end - 1), 0) < 0)
			return fail_errno(error, "set the attribute %.255s of %s", chunk + 1, path);
		if (!name_end && write_all(fd, chunk + 1, (size_t)size - 1) < 0)
			return fail_errno(error, "write %s", path);
	}
}

/* Readers see the old content or the new, never a part. A link is written through, and a mode is kept. */
int write_file(const struct file_request *request, struct file_reply *reply)
{
	cleanup_with(draft_clear) struct draft draft = { .fd = -1 };
	const char *path = memcpy(draft.path, request->path, sizeof(draft.path));
	struct stat status = { .st_mode = S_IFREG | 0644 };
	if (follow_links(draft.path) < 0 ||
	    (stat(path, &status) < 0 && (errno != ENOENT || make_parents_at(AT_FDCWD, path, 0755) < 0)))
		return fail_errno(&reply->error, "write %s", path);
	if (require_regular(path, &status, &reply->error) < 0)
		return -1;
	if (draft_open(&draft, request->flags & FILE_SET_MODE ? request->mode : status.st_mode & 0777) < 0)
		return fail_errno(&reply->error, "write %s", path);

	frame_send(CHANNEL_FD, reply, sizeof(*reply), NULL);
	if (receive_content(draft.fd, path, &reply->error) < 0)
		return -1;
	if (draft_commit(&draft) < 0 || fstat(draft.fd, &status) < 0)
		return fail_errno(&reply->error, "write %s", path);
	reply->info = info_of(&status);
	return 0;
}
