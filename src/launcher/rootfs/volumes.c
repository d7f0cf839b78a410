#include "launcher/rootfs/volumes.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/state_dir.h"
#include "launcher/rootfs/host_root.h"
#include "launcher/storage/folder.h"

enum {
	FOLDER_FLAGS = O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
	CLONE_FLAGS = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW,
	PLAIN_FILES = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
};

/*
 * Replaces *@fd with the folder *@path beneath it, making what is missing. On failure, *@fd is the last
 * folder that was reached, and *@path is the rest of the path.
 */
static int descend(int *fd, const char **path)
{
	for (*path += strspn(*path, "/"); **path; *path += strspn(*path, "/")) {
		char step[VOLUME_PATH_SIZE];
		int length = snprintf(step, sizeof(step), "%.*s", (int)strcspn(*path, "/"), *path);
		errno = EINVAL;
		if (strcmp(step, "..") == 0 || (mkdirat(*fd, step, 0755) < 0 && errno != EEXIST))
			return -1;
		int next_fd = openat(*fd, step, FOLDER_FLAGS);
		if (next_fd < 0)
			return -1;
		close(*fd);
		*fd = next_fd;
		*path += length;
	}
	return 0;
}

static int open_beneath(int dir_fd, const char *top, const char *path)
{
	cleanup_fd int fd = openat(dir_fd, top, FOLDER_FLAGS);
	return fd < 0 || descend(&fd, &path) < 0 ? -1 : steal_fd(&fd);
}

static int restrict_mount(int tree_fd, bool read_only)
{
	struct mount_attr limits = { .attr_set = PLAIN_FILES | (read_only ? MOUNT_ATTR_RDONLY : 0),
				     .propagation = MS_PRIVATE };
	return mount_setattr(tree_fd, "", AT_EMPTY_PATH, &limits, sizeof(limits));
}

static int mount_over(int tree_fd, int point_fd)
{
	return move_mount(tree_fd, "", point_fd, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

static int open_locked(int images_home_fd, const char *id)
{
	char path[sizeof(VOLUMES_FOLDER) + VOLUME_ID_SIZE];
	snprintf(path, sizeof(path), VOLUMES_FOLDER "/%s", id);
	cleanup_fd int fd = openat(images_home_fd, path, FOLDER_FLAGS);
	/* The volume may have been deleted just before we took the lock. */
	if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB) < 0 ||
	    faccessat(images_home_fd, path, F_OK, AT_EACCESS) < 0)
		return -1;
	return mkdirat(fd, STORED_FILES, 0755) < 0 && errno != EEXIST ? -1 : steal_fd(&fd);
}

int volumes_open(int images_home_fd, const struct volume_mounts *requested, struct box_volumes *volumes,
		 struct error *error)
{
	*volumes = (struct box_volumes){ .mounts = requested->items };
	while (volumes->count < requested->count) {
		unsigned i = volumes->count;
		const struct volume_mount *mount = &requested->items[volumes->count++];
		volumes->tree_fds[i] = volumes->writable_fds[i] = -1;
		volumes->lock_fds[i] = open_locked(images_home_fd, mount->id);
		if (volumes->lock_fds[i] < 0)
			return fail_errno(error, "open volume %s", mount->id);
		cleanup_fd int folder_fd = open_beneath(volumes->lock_fds[i], STORED_FILES, mount->subpath);
		if (folder_fd < 0)
			return fail_errno(error, "open the folder \"%s\" of volume %s", mount->subpath,
					  mount->id);
		volumes->tree_fds[i] = open_tree(folder_fd, "", CLONE_FLAGS | AT_EMPTY_PATH);
		if (volumes->tree_fds[i] < 0 || restrict_mount(volumes->tree_fds[i], mount->read_only) < 0)
			return fail_errno(error, "mount volume %s", mount->id);
		if (!mount->read_only)
			volumes->writable_fds[i] = steal_fd(&folder_fd);
	}
	return 0;
}

void volumes_close_trees(struct box_volumes *volumes)
{
	volumes->mounts = NULL;
	for (unsigned i = 0; i < volumes->count; i++)
		close_fd(&volumes->tree_fds[i]);
}

void volumes_close(struct box_volumes *volumes)
{
	volumes_close_trees(volumes);
	for (unsigned i = 0; i < volumes->count; i++) {
		close_fd(&volumes->lock_fds[i]);
		close_fd(&volumes->writable_fds[i]);
	}
}

static int mirror_entry(int under_fd, int over_fd, const char *name)
{
	char target[PATH_MAX] = "";
	if (readlinkat(under_fd, name, target, sizeof(target) - 1) >= 0)
		return symlinkat(target, over_fd, name);
	struct stat status;
	cleanup_fd int tree_fd = open_tree(under_fd, name, CLONE_FLAGS | AT_RECURSIVE);
	if (tree_fd < 0 || fstat(tree_fd, &status) < 0 ||
	    (S_ISDIR(status.st_mode) ? mkdirat(over_fd, name, 0755) : mknodat(over_fd, name, S_IFREG, 0)) < 0)
		return -1;
	return move_mount(tree_fd, "", over_fd, name, MOVE_MOUNT_F_EMPTY_PATH);
}

/*
 * Covers a read-only folder, which other boxes share, with a tmpfs that has the same entries and also the
 * folder @path.
 */
static int cover_with_tmpfs(int under_fd, const char *path)
{
	cleanup_fd int context_fd = fsopen("tmpfs", FSOPEN_CLOEXEC);
	if (context_fd < 0 || fsconfig(context_fd, FSCONFIG_SET_STRING, "mode", "0755", 0) < 0 ||
	    fsconfig(context_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	cleanup_fd int over_fd = fsmount(context_fd, FSMOUNT_CLOEXEC, PLAIN_FILES);
	cleanup_dir DIR *dir = fdopendir(fcntl(under_fd, F_DUPFD_CLOEXEC, 0));
	if (over_fd < 0 || !dir || mount_over(over_fd, under_fd) < 0)
		return -1;
	for (struct dirent *entry = readdir(dir); entry; entry = readdir(dir))
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    mirror_entry(under_fd, over_fd, entry->d_name) < 0)
			return -1;
	cleanup_fd int point_fd = open_beneath(over_fd, ".", path);
	return point_fd < 0 ? -1 : restrict_mount(over_fd, true);
}

static bool is_in_writable_folder(const char *path)
{
	for (size_t i = 0; i < FOLDER_PART_COUNT; i++) {
		size_t length = strlen(folder_parts[i].target);
		if (strncmp(path, folder_parts[i].target, length) == 0 && path[length] == '/')
			return true;
	}
	return false;
}

int volumes_make_mount_points(const struct box_volumes *volumes, struct error *error)
{
	for (unsigned i = 0; i < volumes->count; i++) {
		const char *rest = volumes->mounts[i].path;
		if (is_in_writable_folder(rest))
			continue;
		cleanup_fd int fd = open(STAGED_ROOT, FOLDER_FLAGS);
		if (descend(&fd, &rest) < 0 && (errno != EROFS || cover_with_tmpfs(fd, rest) < 0))
			return fail_errno(error, "make the mount point %s", volumes->mounts[i].path);
	}
	return 0;
}

/* SANDBOX_WRITABLE_LIST belongs to the shared root, so this box gets a longer list mounted over it. */
static int list_as_writable(const struct box_volumes *volumes)
{
	static const char own_list[] = STAGED_ROOT SANDBOX_CODE "/.writable";
	char list[16384];
	size_t room = sizeof(list) - (size_t)MAX_VOLUME_MOUNTS * VOLUME_PATH_SIZE;
	ssize_t size = read_text_at(AT_FDCWD, STAGED_ROOT SANDBOX_WRITABLE_LIST, list, room);
	if (size < 0)
		return -1;
	char *end = list + size;
	for (unsigned i = 0; i < volumes->count; i++)
		if (!volumes->mounts[i].read_only)
			end = stpcpy(end, volumes->mounts[i].path) + 1;
	if (create_file_at(AT_FDCWD, own_list, 0444, list, (size_t)(end - list)) < 0)
		return -1;
	cleanup_fd int tree_fd = open_tree(AT_FDCWD, own_list, CLONE_FLAGS);
	if (tree_fd < 0 || restrict_mount(tree_fd, true) < 0 ||
	    move_mount(tree_fd, "", AT_FDCWD, STAGED_ROOT SANDBOX_WRITABLE_LIST, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return -1;
	return unlink(own_list);
}

int volumes_attach(const struct box_volumes *volumes, struct error *error)
{
	for (unsigned i = 0; i < volumes->count; i++) {
		const struct volume_mount *mount = &volumes->mounts[i];
		cleanup_fd int point_fd = open_beneath(AT_FDCWD, STAGED_ROOT, mount->path);
		if (point_fd < 0 || mount_over(volumes->tree_fds[i], point_fd) < 0)
			return fail_errno(error, "mount volume %s at %s", mount->id, mount->path);
	}
	if (volumes->count > 0 && list_as_writable(volumes) < 0)
		return fail_errno(error, "let the sandbox write to its volumes");
	return 0;
}
