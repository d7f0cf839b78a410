/* The guest's start-up and its loop, which passes each request of the host to a handler. */
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "guest/container.h"
#include "guest/files/worker.h"
#include "guest/freeze.h"
#include "guest/process_list.h"
#include "guest/runs.h"
#include "guest/tags.h"

static void discard_output(struct guest *guest, struct event_source *source)
{
	static char discarded[16384];
	ssize_t size = read(source->fd, discarded, sizeof(discarded));
	if (size == 0 || (size < 0 && errno != EAGAIN)) {
		event_source_close(guest, source);
		free(source);
	}
}

static void drain_pipe(struct guest *guest, const struct guest_request *request, struct frame_fds *fds)
{
	(void)request;
	struct event_source *source = malloc(sizeof(*source));
	if (!source)
		return;
	*source = (struct event_source){ .ready = discard_output, .fd = steal_fd(&fds->fd[0]) };
	if (fcntl(source->fd, F_SETFL, O_NONBLOCK) < 0 || event_source_add(guest, source) < 0) {
		close(source->fd);
		free(source);
	}
}

static void open_terminal(struct guest *guest, const struct guest_request *request, struct frame_fds *fds)
{
	(void)guest;
	(void)request;
	cleanup_fd int master_fd = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
	bool is_open = master_fd >= 0 && ioctl(master_fd, TIOCSPTLCK, &(int){ 0 }) == 0;
	frame_send_opened(fds->fd[0], is_open ? steal_fd(&master_fd) : -1);
}

/* A socket stays in the network namespace where it was made, whoever holds it. */
static void open_socket(struct guest *guest, const struct guest_request *request, struct frame_fds *fds)
{
	(void)guest;
	frame_send_opened(fds->fd[0], socket(request->family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static void serve_file_request(struct guest *guest, const struct guest_request *request,
			       struct frame_fds *fds)
{
	(void)request;
	file_worker_start(&guest->confinement, &guest->cgroups, fds->fd[0]);
}

static void kill_by_tag(struct guest *guest, const struct guest_request *request, struct frame_fds *fds)
{
	(void)guest;
	(void)fds;
	if (request->tag == EVERY_TAG)
		kill_all_processes();
	else
		tag_signal(request->tag, SIGKILL, 0);
}

/* A handler steals the descriptors that it keeps. Each gets at least one. */
static void (*const handlers[GUEST_OP_COUNT])(struct guest *, const struct guest_request *,
					      struct frame_fds *) = {
	[GUEST_SPAWN] = runs_spawn,
	[GUEST_WATCH] = runs_watch,
	[GUEST_DRAIN] = drain_pipe,
	[GUEST_TERMINAL] = open_terminal,
	[GUEST_FILE] = serve_file_request,
	[GUEST_SOCKET] = open_socket,
	[GUEST_KILL_TAG] = kill_by_tag,
	[GUEST_LIST_PROCESSES] = process_list_send,
	[GUEST_USAGE] = process_list_send_usage,
	[GUEST_FREEZE] = freeze_until_released,
};

static void handle_request(struct guest *guest, struct event_source *source)
{
	struct guest_request request;
	cleanup_frame_fds struct frame_fds fds = { 0 };
	if (frame_receive(source->fd, &request, sizeof(request), &fds) < 0) {
		/* The host has gone. When PID 1 exits, the kernel kills everything else in the box. */
		if (errno == EPIPE)
			_exit(0);
		return;
	}
	if (request.op < GUEST_OP_COUNT && fds.count > 0)
		handlers[request.op](guest, &request, &fds);
}

static void handle_sigchld(struct guest *guest, struct event_source *source)
{
	struct signalfd_siginfo signal;
	if (read(source->fd, &signal, sizeof(signal)) > 0)
		runs_reap(guest);
}

static int set_up(struct guest *guest, struct event_source *control, struct event_source *children,
		  struct error *error)
{
	/* User code has our uid. This keeps it out of our memory and descriptors. */
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return fail_errno(error, "protect the guest");
	if (frame_receive(control->fd, &guest->confinement, sizeof(guest->confinement), &guest->cgroups) < 0)
		return fail_errno(error, "receive the sandbox's limits");

	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	children->fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	guest->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (event_source_add(guest, control) < 0 || event_source_add(guest, children) < 0)
		return fail_errno(error, "start the guest's loop");
	return 0;
}

int main(int argc, char **argv)
{
	(void)argv;
	/* User code can run this program too. Anywhere but as PID 1 it has nothing to do. */
	if (getpid() != 1)
		return 1;

	struct guest guest = { 0 };
	struct event_source control = { .ready = handle_request, .fd = PARENT_SOCKET_FD };
	struct event_source children = { .ready = handle_sigchld };
	struct greeting greeting = { 0 };
	greeting.pid = (argc < 2 || container_enter(&greeting.error) == 0) &&
		       set_up(&guest, &control, &children, &greeting.error) == 0;
	if (frame_send(control.fd, &greeting, sizeof(greeting), NULL) < 0 || !greeting.pid)
		return 1;

	for (;;) {
		/* One event at a time, so that a handler may free any source. */
		struct epoll_event event;
		int64_t deadline_us = runs_enforce_deadlines(&guest);
		if (epoll_wait(guest.epoll_fd, &event, 1, deadline_poll_ms(deadline_us)) == 1) {
			struct event_source *source = event.data.ptr;
			source->ready(&guest, source);
		}
	}
}
