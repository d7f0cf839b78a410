/* Sending the chunks of an operation that streams its answer. */
#include <string.h>
#include <sys/socket.h>

#include "guest/files/operations.h"

static bool streaming;

void begin_stream(const struct file_reply *reply)
{
	frame_send(CHANNEL_FD, reply, sizeof(*reply), NULL);
	streaming = true;
}

void send_record(const struct file_record *record, const char *path, const char *detail)
{
	struct iovec parts[] = {
		{ &(char){ FILE_CHUNK_DATA }, 1 },
		{ (void *)record, sizeof(*record) },
		{ (void *)path, strlen(path) + 1 },
		{ (void *)detail, strlen(detail) + 1 },
	};
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = LENGTH(parts) };
	if (TEMP_FAILURE_RETRY(sendmsg(CHANNEL_FD, &message, MSG_NOSIGNAL)) < 0)
		_exit(0);
}

void end_stream(void)
{
	if (streaming)
		frame_send(CHANNEL_FD, &(char){ FILE_CHUNK_END }, 1, NULL);
}
