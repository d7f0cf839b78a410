/* Landlock repeats what the mounts say, so that it still holds if a descriptor from outside ever leaks in. */
#include "walls/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/layout.h"
#include "walls/walls.h"

/* The rights added by Landlock's versions 2 and 3, which older headers lack. */
#define ACCESS_REFER (1ULL << 13)
#define ACCESS_TRUNCATE (1ULL << 14)

#define ACCESS_READ (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_OF_FILES (LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE)

int walls_landlock_version(void)
{
	/* Version 1 forbids every rename between directories, which ordinary programs need. */
	long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	return version < 2 ? 0 : (int)version;
}

static int allow_beneath(int ruleset_fd, const char *path, uint64_t access, struct error *error)
{
	struct stat status;
	cleanup_fd int fd = open(path, O_PATH | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(error, "open %s for Landlock", path);

	struct landlock_path_beneath_attr rule = {
		.allowed_access = S_ISDIR(status.st_mode) ? access : access & ACCESS_OF_FILES,
		.parent_fd = fd,
	};
	if (syscall(SYS_landlock_add_rule, ruleset_fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
		return fail_errno(error, "add a Landlock rule for %s", path);
	return 0;
}

int landlock_enforce(struct error *error)
{
	int version = walls_landlock_version();
	if (version == 0)
		return 0;

	uint64_t all = ((version >= 3 ? ACCESS_TRUNCATE : ACCESS_REFER) << 1) - 1;
	struct landlock_ruleset_attr handled = { .handled_access_fs = all };
	cleanup_fd int ruleset_fd = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	if (ruleset_fd < 0)
		return fail_errno(error, "create a Landlock ruleset");

	char writable[16384];
	ssize_t size = read_text_at(AT_FDCWD, SANDBOX_WRITABLE_LIST, writable, sizeof(writable));
	if (size < 0)
		return fail_errno(error, "read " SANDBOX_WRITABLE_LIST);
	if (allow_beneath(ruleset_fd, "/", ACCESS_READ, error) < 0)
		return -1;
	for (const char *path = writable; path < writable + size; path += strlen(path) + 1)
		if (allow_beneath(ruleset_fd, path, all, error) < 0)
			return -1;

	if (syscall(SYS_landlock_restrict_self, ruleset_fd, 0) < 0)
		return fail_errno(error, "enforce Landlock");
	return 0;
}
