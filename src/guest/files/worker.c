#include "guest/files/worker.h"

#include <signal.h>
#include <string.h>

#include "base/io.h"
#include "guest/files/operations.h"
#include "walls/walls.h"

static file_operation *const operations[FILE_OP_COUNT] = {
	[FILE_STAT] = stat_file,      [FILE_MAKE_FOLDER] = make_folder,
	[FILE_MOVE] = move_file,      [FILE_REMOVE] = remove_file,
	[FILE_CHMOD] = chmod_file,    [FILE_READ] = read_file,
	[FILE_WRITE] = write_file,    [FILE_LIST] = list_folder,
	[FILE_WATCH] = watch_folder,  [FILE_READ_ATTRIBUTES] = read_attributes,
	[FILE_MAKE_LINK] = make_link,
};

static bool is_well_formed(const struct file_request *request)
{
	return request->op < FILE_OP_COUNT && request->path[0] == '/' && is_terminated(request->path) &&
	       is_terminated(request->destination) && is_terminated(request->glob) &&
	       is_terminated(request->text);
}

static int serve_request(const struct confinement *confinement, const struct frame_fds *cgroups,
			 int channel_fd, struct file_reply *reply)
{
	int confined = walls_confine(confinement, cgroups, &reply->error);
	if (keep_only_fds(&channel_fd, 1) < 0)
		_exit(1);
	if (confined < 0)
		return -1;
	signal(SIGXFSZ, SIG_IGN);

	static struct file_request request;
	if (frame_receive(CHANNEL_FD, &request, sizeof(request), NULL) < 0 || !is_well_formed(&request))
		return fail(&reply->error, ERROR_INTERNAL, "the file request is malformed");
	return operations[request.op](&request, reply);
}

/* Elsewhere these errnos would be faults of ours. Here they result from the paths that the caller chose. */
static void classify_as_callers_error(struct error *error)
{
	if (error->number == EINVAL || error->number == ENXIO || error->number == EIO)
		error->kind = ERROR_INVALID;
	else if (error->number == EBUSY || error->number == EAGAIN)
		error->kind = ERROR_CONFLICT;
}

void file_worker_start(const struct confinement *confinement, const struct frame_fds *cgroups, int channel_fd)
{
	pid_t pid = fork();
	if (pid > 0)
		return;
	struct file_reply reply = { 0 };
	if (pid < 0) {
		reply.failed = true;
		error_set(&reply.error, ERROR_BUSY, "the sandbox has no room for another process");
		frame_send(channel_fd, &reply, sizeof(reply), NULL);
		return;
	}

	reply.failed = serve_request(confinement, cgroups, channel_fd, &reply) < 0;
	classify_as_callers_error(&reply.error);
	end_stream();
	frame_send(CHANNEL_FD, &reply, sizeof(reply), NULL);
	_exit(0);
}
