#include "backend/files.h"

#include <string.h>
#include <sys/socket.h>

#include "backend/process.h"

/* Renaming a large new file over an old one waits for the disk. */
enum {
	FILE_PATIENCE_S = 120
};

static int fail_worker(struct error *error)
{
	return fail(error, ERROR_UNAVAILABLE, "the sandbox %s during a file operation",
		    errno == EAGAIN ? "stopped answering" : "died or was killed");
}

static int take_reply(int channel_fd, struct file_info *info, struct error *error)
{
	struct file_reply reply;
	if (frame_receive(channel_fd, &reply, sizeof(reply), NULL) < 0)
		return fail_worker(error);
	if (reply.failed) {
		*error = reply.error;
		error_distrust(error);
		return -1;
	}
	if (info)
		*info = reply.info;
	return 0;
}

/* Returns the channel, once the first reply has come. */
static int begin(struct box *box, enum file_op op, const char *path, struct file_info *info,
		 struct error *error)
{
	struct file_request request = { .op = op };
	if (g_strlcpy(request.path, path, sizeof(request.path)) >= sizeof(request.path))
		return fail(error, ERROR_INVALID, "a path may be at most %d bytes long", PATH_MAX - 1);
	cleanup_fd int channel_fd = box_request(box, (struct guest_request){ .op = GUEST_FILE }, NULL, error);
	if (channel_fd < 0)
		return -1;

	struct timeval patience = { .tv_sec = FILE_PATIENCE_S };
	setsockopt(channel_fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(channel_fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	/* If the worker has already failed, its reply says why. */
	frame_send(channel_fd, &request, sizeof(request), NULL);
	return take_reply(channel_fd, info, error) < 0 ? -1 : steal_fd(&channel_fd);
}

int box_stat(struct box *box, const char *path, struct file_info *info, struct error *error)
{
	cleanup_fd int channel_fd = begin(box, FILE_STAT, path, info, error);
	return channel_fd < 0 ? -1 : 0;
}

int box_write_begin(struct box *box, const char *path, struct error *error)
{
	return begin(box, FILE_WRITE, path, NULL, error);
}

int box_write_some(int transfer_fd, const char *data, size_t size, struct error *error)
{
	for (size_t sent = 0; sent < size; sent += FILE_CHUNK_BYTES) {
		struct iovec parts[] = {
			{ &(char){ FILE_CHUNK_DATA }, 1 },
			{ (char *)data + sent, MIN(size - sent, FILE_CHUNK_BYTES) },
		};
		struct msghdr message = { .msg_iov = parts, .msg_iovlen = LENGTH(parts) };
		if (TEMP_FAILURE_RETRY(sendmsg(transfer_fd, &message, MSG_NOSIGNAL)) >= 0)
			continue;
		/* A worker that gives up leaves its reason. */
		if (errno == EAGAIN || take_reply(transfer_fd, NULL, error) == 0)
			return fail_worker(error);
		return -1;
	}
	return 0;
}

int box_write_commit(int transfer_fd, struct file_info *info, struct error *error)
{
	frame_send(transfer_fd, &(char){ FILE_CHUNK_END }, 1, NULL);
	return take_reply(transfer_fd, info, error);
}

int box_write_whole(struct box *box, const char *path, GBytes *content, struct error *error)
{
	cleanup_fd int transfer_fd = box_write_begin(box, path, error);
	if (transfer_fd < 0 || box_write_some(transfer_fd, g_bytes_get_data(content, NULL),
					      g_bytes_get_size(content), error) < 0)
		return -1;
	return box_write_commit(transfer_fd, NULL, error);
}

int box_read_begin(struct box *box, const char *path, struct file_info *info, struct error *error)
{
	return begin(box, FILE_READ, path, info, error);
}

ssize_t box_read_some(int transfer_fd, struct file_chunk *chunk, struct error *error)
{
	ssize_t size = frame_receive_some(transfer_fd, chunk, sizeof(*chunk), NULL);
	if (size == 1 && chunk->kind == FILE_CHUNK_END)
		return take_reply(transfer_fd, NULL, error);
	return size > 1 && chunk->kind == FILE_CHUNK_DATA ? size - 1 : fail_worker(error);
}
