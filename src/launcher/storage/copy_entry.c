#include "launcher/storage/copy_entry.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

#include "base/cleanup.h"

static int copy_range(struct copier *copier, int from_fd, int to_fd, off_t start, off_t end)
{
	for (ssize_t moved = 1; start < end && moved != 0;) {
		size_t size = (size_t)(end - start);
		if (!copier->no_ranges)
			moved = copy_file_range(from_fd, &start, to_fd, &(off_t){ start }, size, 0);
		else
			moved = lseek(to_fd, start, SEEK_SET) < 0 ? -1
								  : sendfile(to_fd, from_fd, &start, size);
		if (moved < 0 && (copier->no_ranges || (errno != EXDEV && errno != EOPNOTSUPP)))
			return -1;
		copier->no_ranges |= moved < 0;
	}
	return 0;
}

static int copy_between_holes(struct copier *copier, int from_fd, int to_fd, off_t size)
{
	for (off_t end = 0; end < size;) {
		off_t start = lseek(from_fd, end, SEEK_DATA);
		end = start < 0 ? -1 : lseek(from_fd, start, SEEK_HOLE);
		if (end < 0 && errno == ENXIO)
			break;
		if (end < 0 || copy_range(copier, from_fd, to_fd, start, end < size ? end : size) < 0)
			return -1;
	}
	return ftruncate(to_fd, size);
}

static int copy_content(struct copier *copier, int from_fd, int to_fd, const struct stat *status)
{
	if (status->st_size == 0 || (!copier->no_reflinks && ioctl(to_fd, FICLONE, from_fd) == 0))
		return 0;
	copier->no_reflinks |= errno == EOPNOTSUPP || errno == EXDEV || errno == ENOTTY;
	if (status->st_blocks * 512 < status->st_size)
		return copy_between_holes(copier, from_fd, to_fd, status->st_size);
	return copy_range(copier, from_fd, to_fd, 0, status->st_size);
}

static int copy_extended_attributes(int from_fd, int to_fd)
{
	static char names[XATTR_LIST_MAX];
	static char value[XATTR_SIZE_MAX];
	/* Ask for the length first: given a buffer, the kernel would allocate that much for every file. */
	ssize_t length = flistxattr(from_fd, NULL, 0);
	if (length > 0)
		length = flistxattr(from_fd, names, sizeof(names));
	if (length < 0)
		return errno == EOPNOTSUPP ? 0 : -1;
	for (const char *name = names; name < names + length; name += strlen(name) + 1) {
		ssize_t size = fgetxattr(from_fd, name, value, sizeof(value));
		bool copied = size >= 0 && fsetxattr(to_fd, name, value, (size_t)size, 0) == 0;
		/* A security module's labels are the host's to give. */
		if (!copied && strncmp(name, "security.", strlen("security.")) != 0)
			return -1;
	}
	return 0;
}

/*
 * Returns the mode that the copy should have. If the owner has no id in our namespace, the copy stays ours
 * and loses its set-id bits.
 */
static mode_t copy_owner(const struct copier *copier, int dir_fd, const char *name, const struct stat *status)
{
	bool given = (status->st_uid == copier->uid && status->st_gid == copier->gid) ||
		     fchownat(dir_fd, name, status->st_uid, status->st_gid,
			      AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) == 0;
	return status->st_mode & (given ? ALLPERMS : ACCESSPERMS | S_ISVTX);
}

int copy_attributes(const struct copier *copier, int from_fd, int to_fd, const struct stat *status)
{
	/* A change of owner drops capabilities and the set-id bits, so it comes first. */
	mode_t mode = copy_owner(copier, to_fd, "", status);
	bool has_mode_already = S_ISREG(status->st_mode) && mode == (mode & ACCESSPERMS);
	if (copy_extended_attributes(from_fd, to_fd) < 0 || (!has_mode_already && fchmod(to_fd, mode) < 0))
		return -1;
	return futimens(to_fd, (struct timespec[]){ status->st_atim, status->st_mtim });
}

static int copy_file(struct copier *copier, int from_dir_fd, int to_dir_fd, const char *name,
		     const struct stat *status)
{
	/* It may have become a FIFO since it was looked at. */
	cleanup_fd int from_fd = openat(from_dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	cleanup_fd int to_fd = from_fd < 0 ? -1
					   : openat(to_dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
						    status->st_mode & ACCESSPERMS);
	if (to_fd < 0 || copy_content(copier, from_fd, to_fd, status) < 0)
		return -1;
	return copy_attributes(copier, from_fd, to_fd, status);
}

static int copy_link(int from_dir_fd, int to_dir_fd, const char *name)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(from_dir_fd, name, target, sizeof(target) - 1);
	if (length < 0)
		return -1;
	target[length] = '\0';
	return symlinkat(target, to_dir_fd, name);
}

int copy_entry(struct copier *copier, int from_dir_fd, int to_dir_fd, const char *name,
	       const struct stat *status)
{
	if (S_ISREG(status->st_mode))
		return copy_file(copier, from_dir_fd, to_dir_fd, name, status);

	/* FIFOs, sockets and an overlay's whiteouts. The kernel refuses us any real device. */
	mode_t mode = status->st_mode & (S_IFMT | ACCESSPERMS);
	if ((S_ISLNK(mode) ? copy_link(from_dir_fd, to_dir_fd, name)
			   : mknodat(to_dir_fd, name, mode, status->st_rdev)) < 0)
		return -1;
	copy_owner(copier, to_dir_fd, name, status);
	return utimensat(to_dir_fd, name, (struct timespec[]){ status->st_atim, status->st_mtim },
			 AT_SYMLINK_NOFOLLOW);
}
