#include "images/import/root.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/tree.h"
#include "images/programs.h"

enum {
	MAX_ENTRIES = 2000000,
	ENTRY_BYTES = 4096, /* so that inodes are not free */
	NOBODY_ID = 65534,
};

void root_entry_clear(struct root_entry *location)
{
	close_fd(&location->folder_fd);
	g_clear_pointer(&location->name, g_free);
}

unsigned root_offset_of(uint64_t id)
{
	return id < ID_RANGE_SIZE ? (unsigned)id : NOBODY_ID;
}

int root_set_owner(const struct root *root, const struct root_entry *location, uint64_t uid, uint64_t gid)
{
	if (!root->range.first_uid)
		return 0;
	return fchownat(location->folder_fd, location->name, root->range.first_uid + root_offset_of(uid),
			root->range.first_gid + root_offset_of(gid), AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
}

int root_charge(struct root *root, uint64_t size, struct error *error)
{
	if (++root->entries > MAX_ENTRIES)
		return fail(error, ERROR_TOO_LARGE, "the image has more than %d files", MAX_ENTRIES);
	root->bytes += MIN(MAX(size, ENTRY_BYTES), root->max_bytes + 1);
	if (root->bytes > root->max_bytes)
		return fail(error, ERROR_TOO_LARGE,
			    "the image unpacks to more than %" G_GUINT64_FORMAT " MiB (--max-image-size)",
			    root->max_bytes >> 20);
	return 0;
}

static int open_folder(struct root *root, const char *path, bool make)
{
	int fd = open_in_root(root->fd, path, O_PATH | O_DIRECTORY);
	if (fd >= 0 || errno != ENOENT || !make)
		return fd;
	cleanup_root_entry struct root_entry location = ROOT_ENTRY_INIT;
	root->entries++;
	root->bytes += ENTRY_BYTES;
	if (root_find(root, path, true, &location) < 0 ||
	    mkdirat(location.folder_fd, location.name, 0755) < 0 || root_set_owner(root, &location, 0, 0) < 0)
		return -1;
	return open_in_root(root->fd, path, O_PATH | O_DIRECTORY);
}

int root_find(struct root *root, const char *path, bool make, struct root_entry *location)
{
	if (strlen(path) >= PATH_MAX) {
		errno = ENAMETOOLONG;
		return -1;
	}
	g_auto(GStrv) steps = g_strsplit(path, "/", -1);
	g_autoptr(GString) folder = g_string_new("/");
	const char *name = "";
	for (char **step = steps; *step; step++) {
		if (g_str_equal(*step, "..")) {
			errno = EINVAL;
			return -1;
		}
		if (!**step || g_str_equal(*step, "."))
			continue;
		if (name[0])
			g_string_append_printf(folder, "%s/", name);
		name = *step;
	}
	location->name = g_strdup(name);
	location->folder_fd = open_folder(root, folder->str, make);
	return location->folder_fd < 0 ? -1 : 0;
}

int root_entry_make_folder(const struct root_entry *location)
{
	struct stat status;
	if (fstatat(location->folder_fd, location->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    S_ISDIR(status.st_mode))
		return 0;
	return tree_remove(location->folder_fd, location->name) < 0 ||
			       mkdirat(location->folder_fd, location->name, 0755) < 0
		       ? -1
		       : 1;
}

int root_entry_make_file(const struct root_entry *location)
{
	if (tree_remove(location->folder_fd, location->name) < 0)
		return -1;
	return openat(location->folder_fd, location->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
}
