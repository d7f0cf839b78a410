#include "backend/files.h"

#include <string.h>
#include <sys/socket.h>

#include "backend/process.h"
#include "base/io.h"

/* Renaming a large new file over an old one waits for the disk. */
enum {
	FILE_TIMEOUT_S = 120
};

static int fail_file_worker(struct error *error)
{
	return fail(error, ERROR_UNAVAILABLE, "the sandbox %s during a file operation",
		    errno == EAGAIN ? "stopped answering" : "died or was killed");
}

static void clamp_size(struct file_info *info)
{
	info->size = MIN(info->size, INT64_MAX);
}

static int receive_reply(int channel_fd, struct file_reply *reply, struct error *error)
{
	if (frame_receive(channel_fd, reply, sizeof(*reply), NULL) < 0)
		return fail_file_worker(error);
	clamp_size(&reply->info);
	reply->link_target[sizeof(reply->link_target) - 1] = '\0';
	if (!reply->failed)
		return 0;
	*error = reply->error;
	error_sanitize(error);
	return -1;
}

int file_request_set(char *field, size_t capacity, const char *text, struct error *error)
{
	if (text && g_strlcpy(field, text, capacity) >= capacity)
		return fail(error, ERROR_INVALID, "a %s may be at most %zu bytes long",
			    capacity == PATH_MAX ? "path" : "pattern", capacity - 1);
	return 0;
}

int box_file_request(struct box *box, const struct file_request *request, struct file_reply *reply,
		     struct error *error)
{
	cleanup_fd int channel_fd = box_request(box, (struct guest_request){ .op = GUEST_FILE }, NULL, error);
	if (channel_fd < 0)
		return -1;

	struct timeval timeout = { .tv_sec = FILE_TIMEOUT_S };
	setsockopt(channel_fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(channel_fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	/* If the worker has already failed, its reply says why. */
	frame_send(channel_fd, request, sizeof(*request), NULL);
	return receive_reply(channel_fd, reply, error) < 0 ? -1 : steal_fd(&channel_fd);
}

int box_stat(struct box *box, const char *path, struct file_info *info, struct error *error)
{
	struct file_request request = { .op = FILE_STAT, .flags = FILE_FOLLOW };
	if (file_request_set(request.path, sizeof(request.path), path, error) < 0)
		return -1;
	struct file_reply reply;
	cleanup_fd int channel_fd = box_file_request(box, &request, &reply, error);
	if (channel_fd < 0)
		return -1;
	*info = reply.info;
	return 0;
}

static int send_chunk(int channel_fd, struct iovec *parts, size_t count, struct error *error)
{
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = count };
	if (TEMP_FAILURE_RETRY(sendmsg(channel_fd, &message, MSG_NOSIGNAL)) >= 0)
		return 0;
	/* If the guest's file worker gave up, it left a reply with the reason. */
	struct file_reply reply;
	if (errno == EAGAIN || receive_reply(channel_fd, &reply, error) == 0)
		return fail_file_worker(error);
	return -1;
}

int box_write_some(int channel_fd, const char *data, size_t size, struct error *error)
{
	for (size_t sent = 0; sent < size; sent += FILE_CHUNK_BYTES) {
		struct iovec parts[] = {
			{ &(char){ FILE_CHUNK_DATA }, 1 },
			{ (char *)data + sent, MIN(size - sent, FILE_CHUNK_BYTES) },
		};
		if (send_chunk(channel_fd, parts, LENGTH(parts), error) < 0)
			return -1;
	}
	return 0;
}

int box_write_attribute(int channel_fd, const char *name, const char *value, struct error *error)
{
	struct iovec parts[] = {
		{ &(char){ FILE_CHUNK_ATTRIBUTE }, 1 },
		{ (char *)name, strlen(name) + 1 },
		{ (char *)value, strlen(value) },
	};
	return send_chunk(channel_fd, parts, LENGTH(parts), error);
}

int box_write_commit(int channel_fd, struct file_reply *reply, struct error *error)
{
	frame_send(channel_fd, &(char){ FILE_CHUNK_END }, 1, NULL);
	return receive_reply(channel_fd, reply, error);
}

ssize_t box_read_some(int channel_fd, struct file_chunk *chunk, struct file_reply *reply, struct error *error)
{
	errno = 0;
	ssize_t size = frame_receive_some(channel_fd, chunk, sizeof(*chunk), NULL);
	if (size == 1 && chunk->kind == FILE_CHUNK_END)
		return receive_reply(channel_fd, reply, error);
	return size > 1 && chunk->kind == FILE_CHUNK_DATA ? size - 1 : fail_file_worker(error);
}

ssize_t box_read_record(int channel_fd, struct file_chunk *chunk, struct received_record *received,
			struct file_reply *reply, struct error *error)
{
	ssize_t size = box_read_some(channel_fd, chunk, reply, error);
	if (size <= 0)
		return size;
	if ((size_t)size > sizeof(received->record) && chunk->data[size - 1] == '\0') {
		memcpy(&received->record, chunk->data, sizeof(received->record));
		clamp_size(&received->record.info);
		received->path = chunk->data + sizeof(received->record);
		received->detail = received->path + strlen(received->path) + 1;
		if (received->detail < chunk->data + size && received->record.change < FILE_CHANGE_COUNT)
			return size;
	}
	return fail(error, ERROR_UNAVAILABLE, "the sandbox sent a malformed file record");
}

ssize_t box_read_entry(int channel_fd, struct file_chunk *chunk, struct received_record *received,
		       struct file_reply *reply, struct error *error)
{
	ssize_t size = box_read_record(channel_fd, chunk, received, reply, error);
	/* A client that copies the folder would follow such a path on its own disk. */
	if (size > 0 && path_climbs(received->path))
		return fail(error, ERROR_UNAVAILABLE, "the sandbox named a file outside the folder");
	return size;
}
