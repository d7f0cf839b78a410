#include "launcher/launcher.h"

#include <poll.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/fork.h"
#include "launcher/inspect.h"
#include "launcher/rootfs/host_root.h"
#include "launcher/rootfs/overlay.h"
#include "launcher/setup.h"
#include "launcher/storage/copy.h"
#include "launcher/storage/folder.h"
#include "launcher/supervise.h"
#include "launcher/warm_parents.h"

/*
 * Supervision pauses between passes so as to take about a tenth of a core, however many boxes are busy. The
 * pause is cut short once the state directory's disk has lost SUDDEN_LOSS_BYTES, or else busy boxes would
 * give one that floods the disk more time.
 */
enum {
	TICK_US = 10000,
	TICK_COST_RATIO = 10,
	MAX_PAUSE_US = 250000,
	SUDDEN_LOSS_BYTES = 8 << 20
};

/* An epoll event holds a box's address, plus this bit if it is about the guest and not the lease. */
enum {
	GUEST_EVENT = 1
};

struct loop {
	struct launcher *launcher;
	int epoll_fd;
	bool is_set_up;
	bool has_host_root;
	struct error setup_error;
	struct warm_parents parents;
	int64_t next_tick_us;
	int64_t pause_end_us;
	uint64_t room_bytes; /* on the state directory's disk, when the pause began */
	bool swept;
};

static int listen_for(const struct loop *loop, int fd, uint64_t data)
{
	return epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ EPOLLIN, { .u64 = data } });
}

/* A child that has not yet called exec may share a descriptor, so closing it would not be enough. */
static void stop_listening(const struct loop *loop, int fd)
{
	epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

/* Removes what an earlier crash left. That reads every box's cgroups, so it is done only once. */
static void sweep_once(struct loop *loop)
{
	if (!loop->is_set_up || loop->swept)
		return;
	folders_sweep(loop->launcher->state_fd);
	cgroups_sweep(&loop->launcher->cgroups);
	loop->swept = true;
}

static void remove_box(struct loop *loop, struct launched_box *box)
{
	launched_box_kill(box);
	if (box->guest_pidfd >= 0)
		poll(&(struct pollfd){ .fd = box->guest_pidfd, .events = POLLIN }, 1, -1);
	stop_listening(loop, box->guest_pidfd);
	stop_listening(loop, box->lease_fd);
	launched_box_clean_up(loop->launcher, box);

	struct launched_box **link = &loop->launcher->boxes;
	while (*link != box)
		link = &(*link)->next;
	*link = box->next;
	free(box);
}

static int check_creation(const struct loop *loop, const struct launcher_request *request,
			  struct error *error)
{
	if (!loop->is_set_up) {
		*error = loop->setup_error;
		return -1;
	}
	return launcher_check_creation(request, error) < 0
		       ? -1
		       : overlay_check_key(loop->launcher->images_home_fd, &loop->launcher->identity,
					   &request->image, error);
}

/* A step of the launcher's own set-up is tried once. Its failure is the answer to every later request. */
static int remember_failure(struct loop *loop, struct error *error)
{
	if (error->number == EPERM || error->number == EACCES) {
		errno = error->number;
		fail_user_namespace(error, "mount");
	}
	loop->is_set_up = false;
	loop->setup_error = *error;
	return -1;
}

static int start_box(struct loop *loop, struct launched_box *box, const struct launcher_request *request,
		     struct error *error)
{
	struct launcher *launcher = loop->launcher;
	if (check_creation(loop, request, error) < 0 ||
	    volumes_open(launcher->images_home_fd, &request->volumes, &box->volumes, error) < 0)
		return -1;
	box->inherits_files = request->kept_name[0] || request->staging_name[0];
	cleanup_fd int control_fd = launched_box_begin(launcher, box, error);
	if (control_fd < 0)
		return -1;

	/* The host root is built only after the first child is forked, so that the two overlap. */
	bool is_first = !loop->has_host_root;
	loop->has_host_root = true;
	if (is_first)
		move_to_another_cpu(box->guest_pid);
	cleanup_fd int root_fd = is_first ? host_root_build(launcher->config, launcher->tree_fds, error) : -1;
	if (is_first && root_fd < 0)
		return remember_failure(loop, error);
	/*
	 * A guest can start in an unfinished host root, but Podman cannot, nor can a volume's mount point be
	 * made there.
	 */
	bool finish_early = is_first && (launcher->config->podman || request->volumes.count);
	if (finish_early && host_root_finish(launcher->config, root_fd, error) < 0)
		return remember_failure(loop, error);
	int status = launched_box_finish(launcher, box, control_fd, request, error);
	if (is_first && !finish_early && host_root_finish(launcher->config, root_fd, error) < 0)
		return remember_failure(loop, error);
	if (status < 0)
		return -1;

	if (listen_for(loop, box->lease_fd, (uintptr_t)box) < 0 ||
	    listen_for(loop, box->guest_pidfd, (uintptr_t)box + GUEST_EVENT) < 0)
		return fail_errno(error, "watch the sandbox");
	return steal_fd(&control_fd);
}

static void create_box(struct loop *loop, const struct launcher_request *request, int *lease_fd)
{
	struct launched_box *box = malloc(sizeof(*box));
	if (!box)
		return;
	*box = (struct launched_box){
		.next = loop->launcher->boxes,
		.limits = request->limits,
		.image = request->image,
		.guest_pidfd = -1,
		.lease_fd = steal_fd(lease_fd),
		.folder_fd = -1,
		.work_fd = -1,
		.walker_pidfd = -1,
		.walker_answer_fd = -1,
		.shared = { .guest_io_fd = -1, .control_fd = -1 },
	};
	loop->launcher->boxes = box;

	struct launcher_reply reply = { 0 };
	cleanup_fd int control_fd = start_box(loop, box, request, &reply.error);
	reply.failed = control_fd < 0;
	memcpy(reply.name, box->name, sizeof(reply.name));
	frame_send(box->lease_fd, &reply, sizeof(reply),
		   &(struct frame_fds){ !reply.failed, { control_fd } });
	if (reply.failed)
		remove_box(loop, box);
}

static noreturn void shut_down(struct loop *loop)
{
	for (struct launched_box *box = loop->launcher->boxes; box; box = box->next)
		launched_box_kill(box);
	while (loop->launcher->boxes)
		remove_box(loop, loop->launcher->boxes);
	sweep_once(loop);
	_exit(0);
}

static void handle_request(struct loop *loop)
{
	struct launcher_request request;
	cleanup_frame_fds struct frame_fds fds = { 0 };
	if (frame_receive(loop->launcher->socket_fd, &request, sizeof(request), &fds) < 0) {
		if (errno == EPIPE)
			shut_down(loop);
	} else if (request.op == LAUNCHER_CREATE && fds.count == 1) {
		create_box(loop, &request, &fds.fd[0]);
	} else if (request.op == LAUNCHER_COPY && fds.count == 3) {
		copy_in_child(&request, &fds);
	} else if (request.op == LAUNCHER_SWEEP && loop->is_set_up) {
		folders_sweep(loop->launcher->state_fd);
	}
}

static void handle_lease_request(struct loop *loop, struct launched_box *box)
{
	struct launcher_request request;
	cleanup_frame_fds struct frame_fds fds = { 0 };
	if (frame_receive(box->lease_fd, &request, sizeof(request), &fds) < 0) {
		if (errno == EPIPE) {
			stop_listening(loop, box->lease_fd);
			shared_volumes_count_writes(loop->launcher->boxes, box);
			launched_box_kill(box);
		}
	} else if (request.op == LAUNCHER_WORKER && fds.count == 1 && request.flavour < WARM_FLAVOUR_COUNT &&
		   !box->image.id[0]) {
		warm_parents_fork_worker(&loop->parents, loop->launcher, box, &request, fds.fd[0]);
	} else if (request.op == LAUNCHER_MEMORY && fds.count == 1) {
		struct memory_use use = { .used_bytes = supervise_measure_memory(box),
					  .most_mapped_bytes = box->most_mapped_bytes };
		frame_send(fds.fd[0], &use, sizeof(use), NULL);
	} else if (request.op == LAUNCHER_STANDBYS) {
		supervise_standbys(loop->launcher, box);
	} else if (request.op == LAUNCHER_ROOT && fds.count == 1) {
		frame_send_opened(fds.fd[0], open_in_box(box, ""));
	} else if (request.op == LAUNCHER_WAKE) {
		if (!box->woken_us)
			box->most_mapped_bytes = 0;
		box->woken_us = clock_now_us();
		if (loop->next_tick_us == NO_DEADLINE)
			loop->next_tick_us = box->woken_us + TICK_US;
	}
}

static void supervise_boxes(struct loop *loop)
{
	/* The slow sweep is made on a tick, when no client is waiting for an answer. */
	sweep_once(loop);

	int64_t start_us = clock_now_us();
	uint64_t room_bytes = disk_room(loop->launcher->state_fd);
	if (start_us < loop->pause_end_us && room_bytes + SUDDEN_LOSS_BYTES > loop->room_bytes) {
		int64_t next_us = start_us + TICK_US;
		loop->next_tick_us = next_us < loop->pause_end_us ? next_us : loop->pause_end_us;
		return;
	}

	bool any_awake = false;
	for (struct launched_box *box = loop->launcher->boxes; box; box = box->next) {
		if (box->woken_us)
			supervise(loop->launcher, box);
		any_awake |= box->woken_us != 0;
	}
	int64_t end_us = clock_now_us();
	int64_t pause_us = TICK_US + TICK_COST_RATIO * (end_us - start_us);
	loop->room_bytes = room_bytes;
	loop->pause_end_us = any_awake ? end_us + (pause_us < MAX_PAUSE_US ? pause_us : MAX_PAUSE_US) : 0;
	loop->next_tick_us = any_awake ? end_us + TICK_US : NO_DEADLINE;
}

static void handle_event(struct loop *loop, struct epoll_event event)
{
	bool about_guest = event.data.u64 & GUEST_EVENT;
	event.data.u64 &= ~(uint64_t)GUEST_EVENT;
	if (!event.data.ptr)
		handle_request(loop);
	else if (about_guest)
		remove_box(loop, event.data.ptr);
	else
		handle_lease_request(loop, event.data.ptr);
}

noreturn void launcher_main(struct launcher *launcher)
{
	struct loop loop = { .launcher = launcher };
	loop.is_set_up = launcher_set_up(launcher, &loop.setup_error) == 0;
	loop.next_tick_us = clock_now_us() + TICK_US; /* even if nothing runs, for sweep_once */
	loop.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (listen_for(&loop, launcher->socket_fd, 0) < 0)
		_exit(1);

	for (;;) {
		/* One event at a time, so that handling it may free any box. */
		struct epoll_event event;
		if (epoll_wait(loop.epoll_fd, &event, 1, deadline_poll_ms(loop.next_tick_us)) == 1)
			handle_event(&loop, event);
		if (clock_now_us() >= loop.next_tick_us)
			supervise_boxes(&loop);
	}
}
