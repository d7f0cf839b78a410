/* A file's extended attributes. Only those whose names begin with USER_ATTRIBUTES are read or copied. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "guest/files/operations.h"

static char names[64 << 10]; /* the kernel's limit */
static char value[FILE_CHUNK_BYTES / 2];

static bool is_user_attribute(const char *name)
{
	return strncmp(name, USER_ATTRIBUTES, strlen(USER_ATTRIBUTES)) == 0;
}

bool has_attributes_at(int dir_fd, const char *path)
{
	char beneath[PATH_MAX];
	snprintf(beneath, sizeof(beneath), "/proc/self/fd/%d/%s", dir_fd, path);
	ssize_t size = llistxattr(dir_fd == AT_FDCWD ? path : beneath, names, sizeof(names));
	for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
		if (is_user_attribute(names + at))
			return true;
	return false;
}

int copy_user_attributes(int from_fd, int to_fd)
{
	ssize_t size = flistxattr(to_fd, names, sizeof(names));
	for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
		if (is_user_attribute(names + at) && fremovexattr(to_fd, names + at) < 0)
			return -1;
	size = flistxattr(from_fd, names, sizeof(names));
	for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1) {
		ssize_t length = is_user_attribute(names + at)
					 ? fgetxattr(from_fd, names + at, value, sizeof(value))
					 : -1;
		if (length >= 0 && fsetxattr(to_fd, names + at, value, (size_t)length, 0) < 0)
			return -1;
	}
	return 0;
}

int read_attributes(const struct file_request *request, struct file_reply *reply)
{
	ssize_t size = llistxattr(request->path, names, sizeof(names));
	if (size < 0)
		return fail_errno(&reply->error, "read the attributes of %s", request->path);
	begin_stream(reply);
	for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1) {
		const char *name = names + at;
		ssize_t length = is_user_attribute(name)
					 ? lgetxattr(request->path, name, value, sizeof(value) - 1)
					 : -1;
		if (length < 0)
			continue;
		value[length] = '\0';
		send_record(&(struct file_record){ 0 }, name, value);
	}
	return 0;
}
