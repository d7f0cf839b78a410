#include "launcher/storage/folder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/state_dir.h"
#include "base/tree.h"
#include "launcher/protocol/config.h"

const struct folder_part folder_parts[FOLDER_PART_COUNT] = {
	{ "workspace", SANDBOX_WORKSPACE },
	{ "home", SANDBOX_HOME },
	{ "tmp", "/tmp" },
};

struct path {
	char text[NAME_MAX + 32];
};

static struct path path_of(const char *parent, const char *name)
{
	struct path path;
	snprintf(path.text, sizeof(path.text), "%s/%s", parent, name);
	return path;
}

static int open_locked(int state_fd, struct path path)
{
	cleanup_fd int fd = openat(state_fd, path.text, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? -1 : steal_fd(&fd);
}

static void choose_name(char name[SANDBOX_NAME_SIZE])
{
	snprintf(name, SANDBOX_NAME_SIZE, "%d-%" PRIx64, getpid(), (uint64_t)clock_now_us());
}

int folder_open_empty(int state_fd, char name[SANDBOX_NAME_SIZE], struct error *error)
{
	/* Another launcher's sweep can take a folder in the moment before it is locked. */
	for (int tries = 0; tries < 8; tries++) {
		choose_name(name);
		struct path path = path_of(SCRATCH_FOLDER, name);
		cleanup_fd int fd = mkdirat(state_fd, path.text, 0700) < 0 ? -1 : open_locked(state_fd, path);
		if (fd >= 0 && faccessat(state_fd, path.text, F_OK, AT_EACCESS) == 0)
			return steal_fd(&fd);
		if (errno != ENOENT && errno != EWOULDBLOCK && errno != EEXIST)
			break;
	}
	return fail_errno(error, "make the sandbox's folder in the state directory");
}

int folder_open(int state_fd, const char *kept_name, char name[SANDBOX_NAME_SIZE], struct error *error)
{
	if (kept_name[0]) {
		/* No sweep looks here, so it needs no lock. */
		choose_name(name);
		int fd = openat(state_fd, path_of(SANDBOXES_FOLDER, kept_name).text,
				O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		return fd < 0 ? fail_errno(error, "open the files of sandbox %s", kept_name) : fd;
	}

	cleanup_fd int fd = folder_open_empty(state_fd, name, error);
	for (size_t i = 0; fd >= 0 && i < FOLDER_PART_COUNT; i++)
		if (mkdirat(fd, folder_parts[i].name, 0755) < 0)
			return fail_errno(error, "make the sandbox's folder in the state directory");
	return steal_fd(&fd);
}

int folder_adopt(int state_fd, const char *staging_name, char name[SANDBOX_NAME_SIZE], struct error *error)
{
	choose_name(name);
	struct path staging = path_of(SCRATCH_FOLDER, staging_name);
	cleanup_fd int fd = openat(state_fd, staging.text, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB) < 0 ||
	    renameat(state_fd, staging.text, state_fd, path_of(SCRATCH_FOLDER, name).text) < 0)
		return fail_errno(error, "take over the sandbox's files");
	return steal_fd(&fd);
}

void folder_discard(int state_fd, const char *name, int folder_fd)
{
	struct path path = path_of(SCRATCH_FOLDER, name);
	if (faccessat(state_fd, path.text, F_OK, AT_EACCESS) < 0)
		return;
	for (size_t i = 0; i < FOLDER_PART_COUNT; i++)
		unlinkat(folder_fd, folder_parts[i].name, AT_REMOVEDIR);
	if (unlinkat(state_fd, path.text, AT_REMOVEDIR) == 0)
		return;

	/* The child keeps the lock. If there can be no child, a later sweep will do it. */
	if (fork() == 0)
		_exit(keep_only_fds((int[]){ state_fd, folder_fd }, 2) < 0 || tree_remove(0, path.text) < 0);
}

void folders_sweep(int state_fd)
{
	cleanup_dir DIR *dir = fdopendir(openat(state_fd, SCRATCH_FOLDER, O_DIRECTORY | O_CLOEXEC));
	for (struct dirent *entry = dir ? readdir(dir) : NULL; entry; entry = readdir(dir)) {
		if (entry->d_name[0] == '.')
			continue;
		cleanup_fd int fd = open_locked(state_fd, path_of(SCRATCH_FOLDER, entry->d_name));
		if (fd >= 0)
			folder_discard(state_fd, entry->d_name, fd);
	}
}
