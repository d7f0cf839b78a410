#include "launcher/warm_parents.h"

#include <fcntl.h>
#include <poll.h>

#include "base/clock.h"
#include "base/fork.h"
#include "launcher/child.h"

enum {
	MAX_FORKS = 10000,
	MAX_AGE_S = 900,
	RESTART_INTERVAL_US = 1000000
};

/* Returns the new parent's socket. The parent exits when that is closed. */
static int start_parent(const struct launcher *launcher, enum warm_flavour flavour)
{
	cleanup_pair int pair[2] = { -1, -1 };
	if (frame_pair(pair) < 0 || fcntl(pair[0], F_SETFL, O_NONBLOCK) < 0)
		return -1;
	pid_t pid = fork_into(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS, NULL);
	if (pid == 0)
		child_become_warm_parent(launcher, flavour, pair[1]);
	return pid < 0 ? -1 : steal_fd(&pair[0]);
}

static void replace_parent(struct warm_parent *parent, int socket_fd)
{
	close_fd(&parent->socket_fd);
	parent->socket_fd = socket_fd;
	parent->started_us = clock_now_us();
	parent->forks = 0;
}

static struct warm_parent *find_slot(struct warm_parents *parents, const struct launcher_request *request)
{
	struct warm_parent *oldest = parents->slots;
	for (struct warm_parent *slot = parents->slots; slot < parents->slots + LENGTH(parents->slots);
	     slot++) {
		if (slot->used_us && slot->tenant == request->tenant && slot->flavour == request->flavour)
			return slot;
		if (slot->used_us < oldest->used_us)
			oldest = slot;
	}
	if (oldest->used_us) {
		close_fd(&oldest->socket_fd);
		close_fd(&oldest->successor_fd);
	}
	*oldest = (struct warm_parent){
		.tenant = request->tenant, .flavour = request->flavour, .socket_fd = -1, .successor_fd = -1
	};
	return oldest;
}

static bool has_event(int fd, short events)
{
	return fd >= 0 && poll(&(struct pollfd){ .fd = fd, .events = events }, 1, 0) > 0;
}

static void restart_if_due(struct warm_parent *parent, const struct launcher *launcher)
{
	int64_t age_us = clock_now_us() - parent->started_us;
	/* A parent sends one byte once it has loaded. Until its successor has, the old one goes on. */
	if (has_event(parent->successor_fd, POLLIN))
		replace_parent(parent, steal_fd(&parent->successor_fd));
	else if ((parent->socket_fd < 0 || has_event(parent->socket_fd, POLLHUP)) &&
		 age_us > RESTART_INTERVAL_US)
		replace_parent(parent, start_parent(launcher, parent->flavour));
	else if (parent->successor_fd < 0 && (parent->forks >= MAX_FORKS || age_us / 1000000 >= MAX_AGE_S))
		parent->successor_fd = start_parent(launcher, parent->flavour);
}

void warm_parents_fork_worker(struct warm_parents *parents, const struct launcher *launcher,
			      const struct launched_box *box, const struct launcher_request *request,
			      int worker_fd)
{
	struct warm_parent *parent = find_slot(parents, request);
	parent->used_us = clock_now_us();
	restart_if_due(parent, launcher);
	parent->forks++;

	struct error error;
	struct frame_fds fds = { 2, { worker_fd, box->guest_pidfd } };
	if (cgroup_open_join_files(&launcher->cgroups, box->name, &fds, &error) == 0)
		frame_send(parent->socket_fd, &box->confinement, sizeof(box->confinement), &fds);
	fds.fd[0] = fds.fd[1] = -1; /* borrowed */
	frame_fds_close(&fds);
}
