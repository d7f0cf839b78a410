#include "base/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

static DIR *open_directory(int parent_fd, const char *name)
{
	cleanup_fd int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	if (dir)
		steal_fd(&fd);
	return dir;
}

static const char *next_name(DIR *dir)
{
	for (struct dirent *found = readdir(dir); found; found = readdir(dir))
		if (strcmp(found->d_name, ".") != 0 && strcmp(found->d_name, "..") != 0)
			return found->d_name;
	return NULL;
}

struct walk {
	tree_visitor *visit;
	void *user;
	enum tree_outcome outcome;
	char path[PATH_MAX];
};

static int stat_entry(struct tree_entry *entry, int flags)
{
	return statx(entry->parent_fd, entry->name, flags, STATX_BASIC_STATS | STATX_BTIME, &entry->status);
}

static void walk_directory(struct walk *walk, int parent_fd, const char *name, size_t path_length, int depth)
{
	cleanup_dir DIR *dir = open_directory(parent_fd, name);
	if (!dir)
		return;

	struct tree_entry entry = { .parent_fd = dirfd(dir), .path = walk->path, .depth = depth };
	while (walk->outcome != TREE_STOPPED && (entry.name = next_name(dir))) {
		size_t room = sizeof(walk->path) - path_length;
		size_t added = (size_t)snprintf(walk->path + path_length, room, "%s%s", depth > 1 ? "/" : "",
						entry.name);
		if (added >= room || depth > TREE_MAX_DEPTH) {
			walk->outcome = TREE_TOO_DEEP;
			continue;
		}
		/* Debian 12's gVisor does not know AT_NO_AUTOMOUNT. */
		if (stat_entry(&entry, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0 &&
		    (errno != EINVAL || stat_entry(&entry, AT_SYMLINK_NOFOLLOW) < 0))
			continue;

		enum tree_step step = walk->visit(&entry, walk->user);
		if (step == TREE_STOP)
			walk->outcome = TREE_STOPPED;
		else if (step == TREE_CONTINUE && S_ISDIR(entry.status.stx_mode))
			walk_directory(walk, entry.parent_fd, entry.name, path_length + added, depth + 1);
	}
}

enum tree_outcome tree_walk(int dir_fd, const char *path, tree_visitor *visit, void *user)
{
	struct walk walk = { .visit = visit, .user = user, .outcome = TREE_WALKED };
	walk_directory(&walk, dir_fd, path, 0, 1);
	return walk.outcome;
}

/*
 * The state of one tree_remove. A directory that lies too deep is moved to the top, and removed by a later
 * pass.
 */
struct removal {
	int top_fd;
	unsigned long moved;
};

static int move_to_top(struct removal *removal, int parent_fd, const char *name)
{
	for (;;) {
		char new_name[32];
		snprintf(new_name, sizeof(new_name), "deep-%lu", removal->moved++);
		if (renameat(parent_fd, name, removal->top_fd, new_name) == 0)
			return 0;
		if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR)
			return -1;
	}
}

static int remove_entry(struct removal *removal, int parent_fd, const char *name, int depth)
{
	if (unlinkat(parent_fd, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return -1;
	if (unlinkat(parent_fd, name, AT_REMOVEDIR) == 0)
		return 0;
	if (depth > TREE_MAX_DEPTH)
		return move_to_top(removal, parent_fd, name);

	cleanup_dir DIR *dir = open_directory(parent_fd, name);
	if (!dir)
		return -1;
	if (depth == 0)
		removal->top_fd = dirfd(dir);

	unsigned long moved_before;
	do {
		moved_before = removal->moved;
		rewinddir(dir);
		for (const char *child = next_name(dir); child; child = next_name(dir))
			if (remove_entry(removal, dirfd(dir), child, depth + 1) < 0)
				return -1;
	} while (depth == 0 && removal->moved != moved_before);
	return unlinkat(parent_fd, name, AT_REMOVEDIR);
}

int tree_remove(int dir_fd, const char *path)
{
	return remove_entry(&(struct removal){ .top_fd = -1 }, dir_fd, path, 0);
}
