/*
 * The walk holds only the two directories that it is in, and climbs by "..", so no tree is too deep for it.
 * The first copy of a file with several names is also linked into LINKS_FOLDER under its inode number, where
 * the other names find it.
 */
#include "launcher/storage/copy.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "base/tree.h"
#include "launcher/storage/copy_entry.h"
#include "launcher/storage/disk.h"

/*
 * Made at the top of the copy. No sandbox can write to the top of its own folder, but the source may be an
 * image's workspace.
 */
#define LINKS_FOLDER ".sandlot-links"

struct level {
	struct level *parent;
	struct stat status;
	struct dirent **entries;
	int count;
	int next;
};

struct walk {
	struct copier copier;
	struct level *level;
	int from_fd;
	int to_fd;
	int links_fd;
	uint64_t bytes;
	uint64_t max_bytes;
	const char *name; /* of the entry being copied, for errors */
};

static int is_not_dot_entry(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* On a disk, inode order is the quickest to read. */
static int by_inode(const struct dirent **a, const struct dirent **b)
{
	return ((*a)->d_ino > (*b)->d_ino) - ((*a)->d_ino < (*b)->d_ino);
}

static int change_directory(int *fd, const char *name)
{
	cleanup_fd int left_fd = *fd;
	*fd = openat(left_fd, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return *fd < 0 ? -1 : 0;
}

static int begin_level(struct walk *walk)
{
	struct level *level = calloc(1, sizeof(*level));
	if (!level)
		return -1;
	level->parent = walk->level;
	walk->level = level;
	if (fstat(walk->from_fd, &level->status) < 0)
		return -1;
	level->count = scandirat(walk->from_fd, ".", &level->entries, is_not_dot_entry, by_inode);
	return level->count < 0 ? -1 : 0;
}

/*
 * Finishes a directory and climbs to its parent. Its attributes come last, or its entries would change its
 * time and inherit its group and its ACL.
 */
static int end_level(struct walk *walk)
{
	struct level *level = walk->level;
	walk->level = level->parent;
	walk->name = walk->level ? walk->level->entries[walk->level->next - 1]->d_name : ".";
	int status = !walk->level && tree_remove(walk->to_fd, LINKS_FOLDER) < 0
			     ? -1
			     : copy_attributes(&walk->copier, walk->from_fd, walk->to_fd, &level->status);
	for (int i = 0; i < level->count; i++)
		free(level->entries[i]);
	free((void *)level->entries);
	free(level);
	if (status < 0 || !walk->level)
		return status;

	struct stat above;
	if (change_directory(&walk->from_fd, "..") < 0 || change_directory(&walk->to_fd, "..") < 0 ||
	    fstat(walk->from_fd, &above) < 0)
		return -1;
	/* Had the folder been moved meanwhile, climbing on could lead out of the tree. */
	errno = ESTALE;
	return above.st_ino == walk->level->status.st_ino && above.st_dev == walk->level->status.st_dev ? 0
													: -1;
}

static int count_entry(struct walk *walk, uint64_t bytes)
{
	walk->bytes += bytes > DISK_ENTRY_BYTES ? bytes : DISK_ENTRY_BYTES;
	errno = EDQUOT;
	return walk->bytes > walk->max_bytes ? -1 : 0;
}

static int copy_next(struct walk *walk)
{
	const char *name = walk->name = walk->level->entries[walk->level->next++]->d_name;
	struct stat status;
	if (fstatat(walk->from_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -1;
	if (S_ISDIR(status.st_mode)) {
		if (count_entry(walk, 0) < 0 || mkdirat(walk->to_fd, name, 0700) < 0 ||
		    change_directory(&walk->from_fd, name) < 0 || change_directory(&walk->to_fd, name) < 0)
			return -1;
		return begin_level(walk);
	}

	char inode[24] = "";
	if (status.st_nlink > 1) {
		snprintf(inode, sizeof(inode), "%" PRIx64, (uint64_t)status.st_ino);
		/*
		 * At the filesystem's limit on links, our own link in LINKS_FOLDER becomes the file's last
		 * name.
		 */
		if (linkat(walk->links_fd, inode, walk->to_fd, name, 0) == 0 ||
		    (errno == EMLINK && renameat(walk->links_fd, inode, walk->to_fd, name) == 0))
			return count_entry(walk, 0);
		if (errno != ENOENT)
			return -1;
	}
	if (count_entry(walk, (uint64_t)status.st_blocks * 512) < 0 ||
	    copy_entry(&walk->copier, walk->from_fd, walk->to_fd, name, &status) < 0)
		return -1;
	return inode[0] ? linkat(walk->to_fd, name, walk->links_fd, inode, 0) : 0;
}

static int copy_tree(struct walk *walk)
{
	if (mkdirat(walk->to_fd, LINKS_FOLDER, 0700) < 0)
		return -1;
	walk->links_fd = openat(walk->to_fd, LINKS_FOLDER, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (walk->links_fd < 0 || begin_level(walk) < 0)
		return -1;
	while (walk->level)
		if ((walk->level->next < walk->level->count ? copy_next(walk) : end_level(walk)) < 0)
			return -1;
	return 0;
}

/*
 * Has the kernel kill this process when the channel is closed, even in the middle of a long file. Nothing
 * else makes the channel readable.
 */
static int die_with_channel(int channel_fd)
{
	if (fcntl(channel_fd, F_SETOWN, getpid()) < 0 || fcntl(channel_fd, F_SETSIG, SIGKILL) < 0 ||
	    fcntl(channel_fd, F_SETFL, O_ASYNC) < 0)
		return -1;
	return poll(&(struct pollfd){ channel_fd, POLLIN }, 1, 0) == 0 ? 0 : -1;
}

void copy_in_child(const struct launcher_request *request, const struct frame_fds *fds)
{
	pid_t launcher = getpid();
	if (fork() != 0)
		return;
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != launcher ||
	    keep_only_fds(fds->fd, 3) < 0 || die_with_channel(0) < 0)
		_exit(1);
	umask(0);

	struct walk walk = { .copier = { geteuid(), getegid() },
			     .from_fd = 1,
			     .to_fd = 2,
			     .max_bytes = request->limits.disk_bytes,
			     .name = "." };
	struct copy_reply reply = { .failed = copy_tree(&walk) < 0 };
	reply.bytes = walk.bytes;
	if (walk.bytes > walk.max_bytes)
		error_set(&reply.error, ERROR_TOO_LARGE, "the files are far past the sandbox's `disk_mb`");
	else if (reply.failed)
		error_set_errno(&reply.error, "copy %s", walk.name);
	frame_send(0, &reply, sizeof(reply), NULL);
	_exit(0);
}
