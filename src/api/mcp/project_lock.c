/* These are fcntl's locks, since flock gives up a shared lock when it fails to make it exclusive. */
#include "api/mcp/project_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>

#include "base/cleanup.h"

#define LOCKS_FOLDER "locks"

struct project_lock {
	int fd;
	GMutex exclusive; /* threads share the file's lock, so this excludes them from each other */
};

struct project_lock *project_lock_open(const char *state_dir, const char *sandbox_id, struct error *error)
{
	g_autofree char *folder = g_build_filename(state_dir, LOCKS_FOLDER, NULL);
	g_autofree char *path = g_build_filename(folder, sandbox_id, NULL);
	cleanup_fd int fd =
		g_mkdir_with_parents(folder, 0700) < 0 ? -1 : open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0 || TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &(struct flock){ .l_type = F_RDLCK })) < 0) {
		error_set_errno(error, "lock %s", path);
		return NULL;
	}
	struct project_lock *lock = g_new(struct project_lock, 1);
	lock->fd = steal_fd(&fd);
	g_mutex_init(&lock->exclusive);
	return lock;
}

void project_lock_close(struct project_lock *lock)
{
	if (!lock)
		return;
	close_fd(&lock->fd);
	g_mutex_clear(&lock->exclusive);
	g_free(lock);
}

bool project_lock_has_others(const struct project_lock *lock)
{
	struct flock wanted = { .l_type = F_WRLCK };
	return lock && fcntl(lock->fd, F_OFD_GETLK, &wanted) == 0 && wanted.l_type != F_UNLCK;
}

int project_lock_exclude(struct project_lock *lock, struct error *error)
{
	if (!lock)
		return 0;
	g_mutex_lock(&lock->exclusive);
	if (fcntl(lock->fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0)
		return 0;
	if (errno == EAGAIN || errno == EACCES)
		error_set(error, ERROR_CONFLICT,
			  "another client of this project is using the same files, and would lose its work. "
			  "Undo your changes one by one, or ask the user to close that client");
	else
		error_set_errno(error, "lock the sandbox's files");
	g_mutex_unlock(&lock->exclusive);
	return -1;
}

void project_lock_share(struct project_lock *lock)
{
	if (!lock)
		return;
	fcntl(lock->fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK });
	g_mutex_unlock(&lock->exclusive);
}
