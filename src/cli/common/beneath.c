#include "cli/common/beneath.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

int open_beneath(int folder_fd, const char *path, int flags, mode_t mode)
{
	struct open_how how = { .flags = (unsigned)flags | O_CLOEXEC,
				.mode = mode,
				.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
	return (int)syscall(SYS_openat2, folder_fd, path, &how, sizeof(how));
}

int open_parent_beneath(int folder_fd, const char *path)
{
	g_autofree char *parent = g_path_get_dirname(path);
	int fd = open_beneath(folder_fd, parent, O_PATH | O_DIRECTORY, 0);
	if (fd >= 0 || errno != ENOENT || g_str_equal(parent, "."))
		return fd;
	g_autofree char *name = g_path_get_basename(parent);
	cleanup_fd int grandparent_fd = open_parent_beneath(folder_fd, parent);
	if (grandparent_fd < 0 || mkdirat(grandparent_fd, name, 0777) < 0)
		return -1;
	return open_beneath(grandparent_fd, name, O_PATH | O_DIRECTORY, 0);
}
