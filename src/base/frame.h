/*
 * Frames: fixed-size messages, with descriptors, on SOCK_SEQPACKET pairs. Every process of ours talks this
 * way. A request carries one end of a new pair, its channel, on which its answers travel; closing the channel
 * withdraws the request. So no process has to sort one stream of answers among several callers.
 */
#pragma once

#include <stdint.h>
#include <string.h>
#include <sys/types.h>

#include "base/cleanup.h"

enum {
	FRAME_MAX_FDS = 8
};

struct frame_fds {
	int count;
	int fd[FRAME_MAX_FDS];
};

void frame_fds_close(struct frame_fds *fds);
#define cleanup_frame_fds cleanup_with(frame_fds_close)

/* Whether a char array in a received frame holds a NUL. */
#define is_terminated(array) (memchr((array), '\0', sizeof(array)) != NULL)

int frame_pair(int pair[2]);

/* @fds may be NULL. Returns 0, or -1 with errno set. Never raises SIGPIPE. */
int frame_send(int socket_fd, const void *frame, size_t size, const struct frame_fds *fds);

/*
 * As frame_send, for a peer that may not be reading: fails with ETIMEDOUT if there is no room by
 * @deadline_us.
 */
int frame_send_by(int socket_fd, const void *frame, size_t size, const struct frame_fds *fds,
		  int64_t deadline_us);

/*
 * Sends the result of a call that opens a descriptor: an int32_t 0 with @opened_fd, which is then closed; or,
 * if @opened_fd is -1, errno.
 */
void frame_send_opened(int socket_fd, int opened_fd);

/*
 * Receives a frame of at most @capacity bytes and returns its size; 0 once the peer has closed; or -1 with
 * errno set (EBADMSG if it did not fit). With @fds NULL, any descriptors sent are discarded.
 */
ssize_t frame_receive_some(int socket_fd, void *frame, size_t capacity, struct frame_fds *fds);

/*
 * Receives a frame of exactly @size bytes. Returns 0, or -1 with errno set (EPIPE once the peer has closed).
 */
int frame_receive(int socket_fd, void *frame, size_t size, struct frame_fds *fds);

/* As frame_receive, but fails with ETIMEDOUT at @deadline_us. */
int frame_receive_by(int socket_fd, void *frame, size_t size, struct frame_fds *fds, int64_t deadline_us);

/*
 * Sends a request with a new channel ahead of @fds, which may be NULL. Returns our end, or -1 with errno set.
 */
int frame_open_channel(int socket_fd, const void *frame, size_t size, const struct frame_fds *fds);
int frame_open_channel_by(int socket_fd, const void *frame, size_t size, const struct frame_fds *fds,
			  int64_t deadline_us);
