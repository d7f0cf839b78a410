/*
 * A flow is one direction of the tunnel. It copies through a small buffer until one read fills it, and from
 * then on splices through a pipe. So bulk data is never copied, and the many connections that carry little
 * use none of the kernel's per-user allowance of pipe buffers.
 */
#include "http/tunnel.h"

#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "base/cleanup.h"

enum {
	BUFFER_BYTES = 16 << 10,
	PIPE_BYTES = 256 << 10
};

struct flow {
	struct pollfd *from, *to;
	int pipe[2];
	size_t held, offset; /* bytes read and not yet written; where in the buffer they start */
	bool bulk, ended;
	char buffer[BUFFER_BYTES];
};

static ssize_t flow_read(struct flow *flow)
{
	if (flow->bulk && flow->pipe[0] < 0 && pipe2(flow->pipe, O_CLOEXEC | O_NONBLOCK) == 0)
		fcntl(flow->pipe[0], F_SETPIPE_SZ, PIPE_BYTES);
	if (flow->pipe[0] >= 0)
		return splice(flow->from->fd, NULL, flow->pipe[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK);
	ssize_t size = recv(flow->from->fd, flow->buffer, sizeof(flow->buffer), 0);
	flow->bulk = size == sizeof(flow->buffer);
	flow->offset = 0;
	return size;
}

static ssize_t flow_write(struct flow *flow)
{
	if (flow->pipe[0] >= 0)
		return splice(flow->pipe[0], NULL, flow->to->fd, NULL, flow->held, SPLICE_F_NONBLOCK);
	return send(flow->to->fd, flow->buffer + flow->offset, flow->held, MSG_NOSIGNAL);
}

/* Moves what it can without waiting. False if the tunnel is broken. */
static bool flow_advance(struct flow *flow)
{
	if (flow->ended)
		return true;
	if (flow->held == 0) {
		if (!(flow->from->revents & ~POLLOUT))
			return true;
		ssize_t size = flow_read(flow);
		if (size < 0)
			return errno == EAGAIN;
		flow->held = size;
		flow->ended = size == 0;
		if (flow->ended) {
			shutdown(flow->to->fd, SHUT_WR);
			return true;
		}
	}
	ssize_t size = flow_write(flow);
	if (size < 0)
		return errno == EAGAIN;
	flow->held -= size;
	flow->offset += size;
	return true;
}

static void flow_set_poll_events(const struct flow *flow)
{
	if (flow->held > 0)
		flow->to->events |= POLLOUT;
	else if (!flow->ended)
		flow->from->events |= POLLIN;
}

static bool wait_for_work(struct flow flows[2], struct pollfd watch[3])
{
	watch[0].events = watch[1].events = 0;
	flow_set_poll_events(&flows[0]);
	flow_set_poll_events(&flows[1]);

	/* A closed socket reports POLLHUP even when asked for nothing, so it must be left out. */
	struct pollfd polled[3] = { watch[0], watch[1], watch[2] };
	for (int i = 0; i < 2; i++)
		if (!polled[i].events)
			polled[i].fd = -1;
	if (TEMP_FAILURE_RETRY(poll(polled, LENGTH(polled), -1)) < 0 || polled[2].revents)
		return false;
	watch[0].revents = polled[0].revents;
	watch[1].revents = polled[1].revents;
	return true;
}

void tunnel_run(int one_fd, int other_fd, int cancel_fd)
{
	struct pollfd watch[] = { { one_fd }, { other_fd }, { cancel_fd, POLLIN } };
	struct flow flows[] = { { &watch[0], &watch[1], { -1, -1 } }, { &watch[1], &watch[0], { -1, -1 } } };
	bool is_intact = true;
	while (is_intact && !(flows[0].ended && flows[1].ended))
		is_intact = wait_for_work(flows, watch) && flow_advance(&flows[0]) && flow_advance(&flows[1]);

	const struct linger reset = { .l_onoff = 1 };
	for (int i = 0; i < 2; i++) {
		close_pair(&flows[i].pipe);
		if (!is_intact && !flows[i].ended)
			setsockopt(flows[i].to->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	}
}
