/* The file operations that leave content alone: stat, chmod, making folders and links, move and remove. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/tree.h"
#include "guest/files/operations.h"

struct file_info info_of(const struct stat *status)
{
	return (struct file_info){
		.size = (uint64_t)status->st_size,
		.modified_ns =
			(int64_t)((uint64_t)status->st_mtim.tv_sec * 1000000000 + status->st_mtim.tv_nsec),
		.mode = status->st_mode,
		.uid = status->st_uid,
	};
}

int describe_at(int dir_fd, const char *path, struct file_info *info, char link_target[PATH_MAX])
{
	struct stat status;
	if (fstatat(dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	*info = info_of(&status);
	info->has_attributes = has_attributes_at(dir_fd, path);
	ssize_t length = S_ISLNK(status.st_mode) ? readlinkat(dir_fd, path, link_target, PATH_MAX - 1) : 0;
	link_target[length < 0 ? 0 : length] = '\0';
	if (length > 0 && fstatat(dir_fd, path, &status, 0) == 0)
		info->target_mode = status.st_mode;
	return 0;
}

int open_folder(const char *path, struct error *error)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? fail_errno(error, "open %s", path) : fd;
}

static int describe(const char *path, struct file_reply *reply)
{
	if (describe_at(AT_FDCWD, path, &reply->info, reply->link_target) < 0)
		return fail_errno(&reply->error, "%s", path);
	return 0;
}

int stat_file(const struct file_request *request, struct file_reply *reply)
{
	if (!(request->flags & FILE_FOLLOW))
		return describe(request->path, reply);
	struct stat status;
	if (stat(request->path, &status) < 0)
		return fail_errno(&reply->error, "%s", request->path);
	reply->info = info_of(&status);
	return 0;
}

int chmod_file(const struct file_request *request, struct file_reply *reply)
{
	if (chmod(request->path, request->mode) < 0)
		return fail_errno(&reply->error, "change the mode of %s", request->path);
	return describe(request->path, reply);
}

int make_folder(const struct file_request *request, struct file_reply *reply)
{
	const char *path = request->path;
	reply->created = make_parents_at(AT_FDCWD, path, 0755) == 0 && mkdir(path, 0755) == 0;
	struct stat status;
	if (!reply->created && (errno != EEXIST || stat(path, &status) < 0 || !S_ISDIR(status.st_mode)))
		return fail_errno(&reply->error, "make the folder %s", path);
	return reply->created && request->flags & FILE_SET_MODE ? chmod_file(request, reply)
								: describe(path, reply);
}

int make_link(const struct file_request *request, struct file_reply *reply)
{
	const char *path = request->path;
	if (make_parents_at(AT_FDCWD, path, 0755) == 0 &&
	    (symlink(request->destination, path) == 0 ||
	     (errno == EEXIST && request->flags & FILE_OVERWRITE && unlink(path) == 0 &&
	      symlink(request->destination, path) == 0)))
		return describe(path, reply);
	return fail_errno(&reply->error, "make the link %s", path);
}

/* The workspace, the home directory and /tmp are separate mounts, between which a move is a copy. */
static int move_between_mounts(const char *from, const char *to, struct error *error)
{
	cleanup_pair int ends[2] = { -1, -1 };
	pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
	if (pid < 0)
		return fail_errno(error, "start mv");
	if (pid == 0) {
		if (keep_only_fds((int[]){ ends[0], ends[1], ends[1] }, 3) == 0)
			execle("/bin/mv", "mv", "-fT", from, to, NULL, (char *[]){ NULL });
		dprintf(STDERR_FILENO, "the image has no /bin/mv to copy it with");
		_exit(1);
	}

	close_fd(&ends[1]);
	char complaint[sizeof(error->message)] = "";
	char rest[4096];
	size_t used = 0;
	for (ssize_t size; (size = read(ends[0], rest, sizeof(rest))) > 0; used = strlen(complaint))
		snprintf(complaint + used, sizeof(complaint) - used, "%.*s", (int)size, rest);
	int status;
	if (waitpid(pid, &status, 0) == pid && status == 0)
		return 0;
	return fail(error, ERROR_CONFLICT, "move %s: %.*s", from, (int)strcspn(complaint, "\n"), complaint);
}

int move_file(const struct file_request *request, struct file_reply *reply)
{
	const char *from = request->path;
	const char *to = request->destination;
	if (describe(from, reply) < 0)
		return -1;
	struct stat status;
	bool overwrite = request->flags & FILE_OVERWRITE;
	if (!overwrite && lstat(to, &status) == 0)
		return fail(&reply->error, ERROR_CONFLICT, "%s already exists", to);

	/* gVisor and NFS do not know RENAME_NOREPLACE. There the lstat above has to do. */
	if (make_parents_at(AT_FDCWD, to, 0755) == 0 &&
	    (renameat2(AT_FDCWD, from, AT_FDCWD, to, overwrite ? 0 : RENAME_NOREPLACE) == 0 ||
	     (errno == EINVAL && rename(from, to) == 0)))
		return describe(to, reply);
	if (errno != EXDEV)
		return fail_errno(&reply->error, "move %s to %s", from, to);
	/* mv would copy everything before it found that the original must stay. */
	char folder[PATH_MAX];
	snprintf(folder, sizeof(folder), "%.*s/", (int)(strrchr(from, '/') - from), from);
	if (access(folder, W_OK) < 0)
		return fail_errno(&reply->error, "move %s", from);
	return move_between_mounts(from, to, &reply->error) < 0 ? -1 : describe(to, reply);
}

int remove_file(const struct file_request *request, struct file_reply *reply)
{
	const char *path = request->path;
	const char *name = strrchr(path, '/') + 1;
	if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return fail(&reply->error, ERROR_INVALID, "%s cannot be removed: name the folder itself",
			    path);
	if (describe(path, reply) < 0)
		return -1;
	if ((request->flags & FILE_RECURSIVE ? tree_remove(AT_FDCWD, path) : remove(path)) < 0)
		return fail_errno(&reply->error, "remove %s", path);
	return 0;
}
