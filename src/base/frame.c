#include "base/frame.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int) * FRAME_MAX_FDS)];
};

void frame_fds_close(struct frame_fds *fds)
{
	for (int i = 0; i < fds->count; i++)
		close_fd(&fds->fd[i]);
	fds->count = 0;
}

int frame_pair(int pair[2])
{
	return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair);
}

static int wait_for_socket(int socket_fd, short events, int64_t deadline_us)
{
	struct pollfd wait = { .fd = socket_fd, .events = events };
	long ready = TEMP_FAILURE_RETRY(poll(&wait, 1, deadline_poll_ms(deadline_us)));
	if (ready == 0)
		errno = ETIMEDOUT;
	return ready > 0 ? 0 : -1;
}

int frame_send_by(int socket_fd, const void *frame, size_t size, const struct frame_fds *fds,
		  int64_t deadline_us)
{
	union rights rights = { 0 };
	struct iovec part = { .iov_base = (void *)frame, .iov_len = size };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	if (fds && fds->count > 0) {
		size_t fds_size = sizeof(int) * (size_t)fds->count;
		message.msg_control = &rights;
		message.msg_controllen = CMSG_SPACE(fds_size);
		rights.header.cmsg_len = CMSG_LEN(fds_size);
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&rights.header), fds->fd, fds_size);
	}
	int flags = MSG_NOSIGNAL | (deadline_us == NO_DEADLINE ? 0 : MSG_DONTWAIT);
	while (TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, flags)) < 0)
		if (errno != EAGAIN || deadline_us == NO_DEADLINE ||
		    wait_for_socket(socket_fd, POLLOUT, deadline_us) < 0)
			return -1;
	return 0;
}

int frame_send(int socket_fd, const void *frame, size_t size, const struct frame_fds *fds)
{
	return frame_send_by(socket_fd, frame, size, fds, NO_DEADLINE);
}

void frame_send_opened(int socket_fd, int opened_fd)
{
	cleanup_fd int fd = opened_fd;
	int32_t number = fd < 0 ? errno : 0;
	frame_send(socket_fd, &number, sizeof(number), &(struct frame_fds){ fd >= 0, { fd } });
}

ssize_t frame_receive_some(int socket_fd, void *frame, size_t capacity, struct frame_fds *fds)
{
	union rights rights;
	struct iovec part = { .iov_base = frame, .iov_len = capacity };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	if (fds) {
		fds->count = 0;
		message.msg_control = &rights;
		message.msg_controllen = sizeof(rights);
	}

	/*
	 * ECONNRESET only says that the peer closed with frames unread. What it sent before is still queued.
	 */
	ssize_t size;
	do
		size = recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC);
	while (size < 0 && (errno == EINTR || errno == ECONNRESET));
	if (size < 0)
		return -1;

	struct cmsghdr *header = fds ? CMSG_FIRSTHDR(&message) : NULL;
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
		fds->count = (int)((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
		memcpy(fds->fd, CMSG_DATA(header), sizeof(int) * (size_t)fds->count);
	}
	if (message.msg_flags & (fds ? MSG_TRUNC | MSG_CTRUNC : MSG_TRUNC)) {
		if (fds)
			frame_fds_close(fds);
		errno = EBADMSG;
		return -1;
	}
	return size;
}

int frame_receive(int socket_fd, void *frame, size_t size, struct frame_fds *fds)
{
	ssize_t received = frame_receive_some(socket_fd, frame, size, fds);
	if (received == (ssize_t)size)
		return 0;
	if (received >= 0)
		errno = received == 0 ? EPIPE : EBADMSG;
	if (fds)
		frame_fds_close(fds);
	return -1;
}

int frame_receive_by(int socket_fd, void *frame, size_t size, struct frame_fds *fds, int64_t deadline_us)
{
	return wait_for_socket(socket_fd, POLLIN, deadline_us) < 0
		       ? -1
		       : frame_receive(socket_fd, frame, size, fds);
}

int frame_open_channel_by(int socket_fd, const void *frame, size_t size, const struct frame_fds *fds,
			  int64_t deadline_us)
{
	cleanup_pair int channel[2] = { -1, -1 };
	if (frame_pair(channel) < 0)
		return -1;
	struct frame_fds all = { 1, { channel[1] } };
	for (int i = 0; fds && i < fds->count; i++)
		all.fd[all.count++] = fds->fd[i];
	return frame_send_by(socket_fd, frame, size, &all, deadline_us) < 0 ? -1 : steal_fd(&channel[0]);
}

int frame_open_channel(int socket_fd, const void *frame, size_t size, const struct frame_fds *fds)
{
	return frame_open_channel_by(socket_fd, frame, size, fds, NO_DEADLINE);
}
