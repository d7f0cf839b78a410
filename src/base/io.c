#include "base/io.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"

int write_all(int fd, const void *data, size_t size)
{
	const char *next = data;
	while (size > 0) {
		ssize_t written = write(fd, next, size);
		if (written >= 0) {
			next += written;
			size -= (size_t)written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			return -1;
		}
	}
	return 0;
}

ssize_t read_text_at(int dir_fd, const char *path, char *text, size_t capacity)
{
	cleanup_fd int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	ssize_t length = read(fd, text, capacity - 1);
	if (length >= 0)
		text[length] = '\0';
	return length;
}

int write_text_at(int dir_fd, const char *path, const char *format, ...)
{
	char text[256];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	cleanup_fd int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
	return fd < 0 ? -1 : write_all(fd, text, strlen(text));
}

int create_file_at(int dir_fd, const char *path, mode_t mode, const void *data, size_t size)
{
	cleanup_fd int fd = openat(dir_fd, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
	return fd < 0 ? -1 : write_all(fd, data, size);
}

int make_parents_at(int dir_fd, const char *path, mode_t mode)
{
	char prefix[PATH_MAX];
	if (snprintf(prefix, sizeof(prefix), "%s", path) >= (int)sizeof(prefix)) {
		errno = ENAMETOOLONG;
		return -1;
	}
	char *slash = strrchr(prefix, '/');
	if (!slash || slash == prefix)
		return 0;
	*slash = '\0';
	if (mkdirat(dir_fd, prefix, mode) == 0 || errno == EEXIST)
		return 0;
	if (errno != ENOENT)
		return -1;

	*slash = '/';
	for (slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (mkdirat(dir_fd, prefix, mode) < 0 && errno != EEXIST)
			return -1;
		*slash = '/';
	}
	return 0;
}

bool path_climbs(const char *path)
{
	for (const char *dots = strstr(path, ".."); dots; dots = strstr(dots + 1, ".."))
		if ((dots == path || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
			return true;
	return false;
}

unsigned long long keyed_number(const char *text, const char *key)
{
	for (const char *found = strstr(text, key); found; found = strstr(found + 1, key))
		if (found == text || found[-1] == '\n')
			return strtoull(found + strlen(key), NULL, 10);
	return 0;
}

int keep_only_fds(const int *fds, int count)
{
	/* Copy them to high numbers first, since one's source may be another's destination. */
	int spares[8];
	for (int i = 0; i < count; i++) {
		spares[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, count);
		if (spares[i] < 0)
			return -1;
	}
	for (int i = 0; i < count; i++)
		if (dup2(spares[i], i) < 0)
			return -1;
	/* Not ~0U, since gVisor reads the upper bound as signed. */
	return close_range((unsigned)count, INT_MAX, 0);
}
