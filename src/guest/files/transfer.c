/* Reading a file for the host, and writing one that it uploads. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/io.h"
#include "guest/files/operations.h"

static char chunk[1 + FILE_CHUNK_BYTES];

static int require_regular(const char *path, const struct stat *status, struct error *error)
{
	if (S_ISREG(status->st_mode))
		return 0;
	return fail(error, ERROR_INVALID, "%s is %s", path,
		    S_ISDIR(status->st_mode) ? "a directory" : "not a regular file");
}

/* Calls stat first, because merely opening a FIFO would release whoever waits to write to it. */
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

	/* Bytes appended from now on are left out. Files in /proc have content but no size. */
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
struct upload {
	int fd;
	char path[PATH_MAX];
	char temporary[PATH_MAX + 64];
	bool named;
	int in_place_fd; /* the existing file, if the upload is copied into it and not renamed; or -1 */
};

static void upload_clear(struct upload *upload)
{
	if (upload->named)
		unlink(upload->temporary);
	close_fd(&upload->fd);
	close_fd(&upload->in_place_fd);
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

/* @folder ends in a slash. */
static int upload_open_in(struct upload *upload, const char *folder, mode_t mode)
{
	snprintf(upload->temporary, sizeof(upload->temporary), "%s" UPLOAD_PREFIX "%d-%lld", folder, getpid(),
		 (long long)clock_now_us());
	umask(0);
	upload->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
	/* NFS, for one, has no files without names. */
	if (upload->fd < 0 && errno == EOPNOTSUPP) {
		upload->fd = open(upload->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
		upload->named = upload->fd >= 0;
	}
	return upload->fd < 0 ? -1 : 0;
}

/* Whether the open upload can replace @old with no change but to the content. */
static bool can_replace(const struct upload *upload, const struct stat *old)
{
	struct stat new;
	struct statx existing;
	bool is_mount = statx(AT_FDCWD, upload->path, 0, 0, &existing) == 0 &&
			existing.stx_attributes & STATX_ATTR_MOUNT_ROOT;
	return old->st_nlink == 1 && !is_mount && fstat(upload->fd, &new) == 0 &&
	       new.st_uid == old->st_uid &&new.st_gid == old->st_gid;
}

/* @old is the file that is there, or NULL. */
static int upload_open(struct upload *upload, const struct stat *old, mode_t mode)
{
	char folder[PATH_MAX];
	snprintf(folder, sizeof(folder), "%.*s/", (int)(strrchr(upload->path, '/') - upload->path),
		 upload->path);
	if (upload_open_in(upload, folder, mode) == 0) {
		/* A read-only file that may_write has allowed can only be replaced. */
		if (!old || can_replace(upload, old) || access(upload->path, W_OK) < 0)
			return 0;
	} else if (!old || (errno != EACCES && errno != EROFS) || upload_open_in(upload, "/tmp/", mode) < 0) {
		return -1;
	}
	/* Only the owner can change a mode. Fail now, and not after the content has changed. */
	if (mode != (old->st_mode & 0777) && geteuid() != 0 && geteuid() != old->st_uid) {
		errno = EPERM;
		return -1;
	}
	upload->in_place_fd = open(upload->path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	return upload->in_place_fd < 0 ? -1 : 0;
}

/* Copies from the end, truncating the upload as it goes, so that the copy takes no more room on the disk. */
static int upload_copy_in_place(const struct upload *upload)
{
	struct stat new, old;
	if (fstat(upload->fd, &new) < 0 || fstat(upload->in_place_fd, &old) < 0)
		return -1;
	for (off_t end = new.st_size, start; end > 0; end = start) {
		start = (end - 1) / FILE_CHUNK_BYTES * FILE_CHUNK_BYTES;
		size_t size = (size_t)(end - start);
		if (pread(upload->fd, chunk, size, start) != (ssize_t)size ||
		    ftruncate(upload->fd, start) < 0 || lseek(upload->in_place_fd, start, SEEK_SET) < 0 ||
		    write_all(upload->in_place_fd, chunk, size) < 0)
			return -1;
	}
	if (ftruncate(upload->in_place_fd, new.st_size) < 0 ||
	    copy_user_attributes(upload->fd, upload->in_place_fd) < 0)
		return -1;
	return (new.st_mode ^ old.st_mode) & 0777 ? fchmod(upload->in_place_fd, new.st_mode & 0777) : 0;
}

static int upload_commit(struct upload *upload)
{
	char self[32];
	snprintf(self, sizeof(self), "/proc/self/fd/%d", upload->fd);
	if (!upload->named) {
		/* Watchers expect a write event. Linking a file raises none; setting its time does. */
		if (linkat(AT_FDCWD, self, AT_FDCWD, upload->path, AT_SYMLINK_FOLLOW) == 0) {
			struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_nsec = UTIME_NOW } };
			utimensat(AT_FDCWD, upload->path, times, AT_SYMLINK_NOFOLLOW);
			return 0;
		}
		if (errno != EEXIST ||
		    linkat(AT_FDCWD, self, AT_FDCWD, upload->temporary, AT_SYMLINK_FOLLOW) < 0)
			return -1;
	}
	upload->named = rename(upload->temporary, upload->path) < 0;
	return upload->named ? -1 : 0;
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

/*
 * A file that the user cannot write to is refused, as the user's own write would be. The exception is a
 * read-only copy in place of the user's own read-only file, as when a Git repository is uploaded again.
 */
static bool may_write(const char *path, const struct stat *old, const struct file_request *request)
{
	bool stays_read_only = request->flags & FILE_SET_MODE && !(request->mode & 0222);
	return access(path, W_OK) == 0 || (errno == EACCES && stays_read_only && old->st_uid == geteuid());
}

/* A link is written through, and a file keeps its mode, its owner and its other names. */
int write_file(const struct file_request *request, struct file_reply *reply)
{
	cleanup_with(upload_clear) struct upload upload = { .fd = -1, .in_place_fd = -1 };
	const char *path = memcpy(upload.path, request->path, sizeof(upload.path));
	struct stat status = { .st_mode = S_IFREG | 0644 };
	if (follow_links(upload.path) < 0)
		return fail_errno(&reply->error, "write %s", path);
	bool exists = stat(path, &status) == 0;
	if (!exists && (errno != ENOENT || make_parents_at(AT_FDCWD, path, 0755) < 0))
		return fail_errno(&reply->error, "write %s", path);
	if (require_regular(path, &status, &reply->error) < 0)
		return -1;
	mode_t mode = request->flags & FILE_SET_MODE ? request->mode : status.st_mode & 0777;
	if ((exists && !may_write(path, &status, request)) ||
	    upload_open(&upload, exists ? &status : NULL, mode) < 0)
		return fail_errno(&reply->error, "write %s", path);

	frame_send(CHANNEL_FD, reply, sizeof(*reply), NULL);
	if (receive_content(upload.fd, path, &reply->error) < 0)
		return -1;
	bool in_place = upload.in_place_fd >= 0;
	if ((in_place ? upload_copy_in_place(&upload) : upload_commit(&upload)) < 0 ||
	    fstat(in_place ? upload.in_place_fd : upload.fd, &status) < 0)
		return fail_errno(&reply->error, "write %s", path);
	reply->info = info_of(&status);
	return 0;
}
