#include "guest/files.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "walls/walls.h"

enum {
	CHANNEL_FD = 0
};

static char chunk[1 + FILE_CHUNK_BYTES];

static void describe(const struct stat *status, struct file_info *info)
{
	info->size = (uint64_t)status->st_size;
	info->modified_ns = status->st_mtim.tv_sec * 1000000000 + status->st_mtim.tv_nsec;
	info->mode = status->st_mode;
}

static int stat_file(const struct file_request *request, struct file_reply *reply)
{
	struct stat status;
	if (stat(request->path, &status) < 0)
		return fail_errno(&reply->error, "%s", request->path);
	describe(&status, &reply->info);
	return 0;
}

static int require_regular(const char *path, const struct stat *status, struct error *error)
{
	if (S_ISREG(status->st_mode))
		return 0;
	return fail(error, ERROR_INVALID, "%s is %s", path,
		    S_ISDIR(status->st_mode) ? "a directory" : "not a regular file");
}

static int read_file(const struct file_request *request, struct file_reply *reply)
{
	struct stat status;
	cleanup_fd int fd = open(request->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(&reply->error, "read %s", request->path);
	if (require_regular(request->path, &status, &reply->error) < 0)
		return -1;
	describe(&status, &reply->info);
	frame_send(CHANNEL_FD, reply, sizeof(*reply), NULL);

	chunk[0] = FILE_CHUNK_DATA;
	ssize_t size;
	while ((size = read(fd, chunk + 1, FILE_CHUNK_BYTES)) > 0)
		if (frame_send(CHANNEL_FD, chunk, 1 + (size_t)size, NULL) < 0)
			return fail_errno(&reply->error, "send %s", request->path);
	int outcome = size < 0 ? fail_errno(&reply->error, "read %s", request->path) : 0;
	frame_send(CHANNEL_FD, &(char){ FILE_CHUNK_END }, 1, NULL);
	return outcome;
}

static int receive_content(int fd, const char *path, struct error *error)
{
	for (;;) {
		ssize_t size = frame_receive_some(CHANNEL_FD, chunk, sizeof(chunk), NULL);
		if (size <= 0)
			return fail(error, ERROR_CANCELLED, "the upload of %s was abandoned", path);
		if (chunk[0] == FILE_CHUNK_END)
			return 0;
		if (write_all(fd, chunk + 1, (size_t)size - 1) < 0)
			return fail_errno(error, "write %s", path);
	}
}

static int fill_and_rename(int fd, const char *temporary, const char *path, mode_t mode,
			   struct file_reply *reply)
{
	frame_send(CHANNEL_FD, reply, sizeof(*reply), NULL);
	if (receive_content(fd, path, &reply->error) < 0)
		return -1;
	struct stat status;
	if (fchmod(fd, mode) < 0 || fstat(fd, &status) < 0 || rename(temporary, path) < 0)
		return fail_errno(&reply->error, "write %s", path);
	describe(&status, &reply->info);
	return 0;
}

/* Readers see the old content or the new, never a part. A link is written through, and a mode is kept. */
static int write_file(const struct file_request *request, struct file_reply *reply)
{
	char resolved[PATH_MAX];
	const char *path = realpath(request->path, resolved) ? resolved : request->path;
	struct stat status = { .st_mode = S_IFREG | 0644 };
	if (stat(path, &status) < 0 && make_parents_at(AT_FDCWD, path, 0755) < 0)
		return fail_errno(&reply->error, "make the folders of %s", path);
	if (require_regular(path, &status, &reply->error) < 0)
		return -1;

	char temporary[PATH_MAX + 32];
	snprintf(temporary, sizeof(temporary), "%.*s/.sandlot-XXXXXX", (int)(strrchr(path, '/') - path),
		 path);
	cleanup_fd int fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return fail_errno(&reply->error, "write %s", path);
	if (fill_and_rename(fd, temporary, path, status.st_mode & 0777, reply) < 0) {
		unlink(temporary);
		return -1;
	}
	return 0;
}

/* What each leaves in @reply is sent as the last reply. */
static int (*const operations[FILE_OP_COUNT])(const struct file_request *, struct file_reply *) = {
	[FILE_STAT] = stat_file,
	[FILE_READ] = read_file,
	[FILE_WRITE] = write_file,
};

static int serve(const struct guest *guest, int channel_fd, struct file_reply *reply)
{
	int confined = walls_confine(&guest->confinement, &guest->cgroups, &reply->error);
	if (keep_only_fds(&channel_fd, 1) < 0)
		_exit(1);
	if (confined < 0)
		return -1;
	signal(SIGXFSZ, SIG_IGN);

	static struct file_request request;
	if (frame_receive(CHANNEL_FD, &request, sizeof(request), NULL) < 0 || request.op >= FILE_OP_COUNT ||
	    request.path[0] != '/' || request.path[sizeof(request.path) - 1] != '\0')
		return fail(&reply->error, ERROR_INTERNAL, "the file request is malformed");
	return operations[request.op](&request, reply);
}

void files_serve(struct guest *guest, const struct guest_request *request, struct frame_fds *fds)
{
	(void)request;
	struct file_reply reply = { 0 };
	pid_t pid = fork();
	if (pid > 0)
		return;
	reply.failed = (pid < 0 ? fail_errno(&reply.error, "start a process")
				: serve(guest, fds->fd[0], &reply)) < 0;
	frame_send(pid < 0 ? fds->fd[0] : CHANNEL_FD, &reply, sizeof(reply), NULL);
	if (pid == 0)
		_exit(0);
}
