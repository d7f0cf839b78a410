#include "images/programs.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backend/files.h"
#include "base/cleanup.h"

enum {
	MAX_TRIES = 1000,
	MAX_FOLDERS = 32
};

static int open_resolving(int root_fd, const char *path, int flags, uint64_t resolve)
{
	struct open_how how = { .flags = (unsigned)flags | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve };
	/* A rename or a mount anywhere on the host spoils a lookup that passes through "..". */
	for (int tries = 1;; tries++) {
		int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
		if (fd >= 0 || errno != EAGAIN || tries == MAX_TRIES)
			return fd;
	}
}

int open_in_root(int root_fd, const char *path, int flags)
{
	return open_resolving(root_fd, path, flags, 0);
}

int open_in_root_mount(int root_fd, const char *path, int flags)
{
	return open_resolving(root_fd, path, flags, RESOLVE_NO_XDEV);
}

static char **candidate_paths(const char *search_path, const char *name)
{
	g_auto(GStrv) folders = g_strsplit(search_path, ":", MAX_FOLDERS);
	g_autoptr(GStrvBuilder) candidates = g_strv_builder_new();
	for (char **folder = folders; *folder; folder++) {
		g_autofree char *path = g_build_filename(*folder, name, NULL);
		if (path[0] == '/')
			g_strv_builder_add(candidates, path);
	}
	return g_strv_builder_end(candidates);
}

char *root_find_program(int root_fd, const char *search_path, const char *name)
{
	g_auto(GStrv) candidates = candidate_paths(search_path, name);
	for (char **path = candidates; *path; path++) {
		struct stat status;
		cleanup_fd int fd = open_in_root(root_fd, *path, O_PATH);
		if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & 0111)
			return g_strdup(*path);
	}
	return NULL;
}

char *image_find_program(const struct image *image, const char *name)
{
	cleanup_fd int root_fd = open(image->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return root_find_program(root_fd, g_environ_getenv(image->env, "PATH"), name);
}

bool image_box_has_program(struct box *box, const char *name)
{
	g_autofree char *found = image_find_program(box->image, name);
	if (found)
		return true;

	/* Asking the guest costs a fork for each folder, so it comes second. */
	g_auto(GStrv) candidates = candidate_paths(g_environ_getenv(box->image->env, "PATH"), name);
	for (char **path = candidates; *path; path++)
		if (box_stat(box, *path, &(struct file_info){ 0 }, &(struct error){ 0 }) == 0)
			return true;
	return false;
}
