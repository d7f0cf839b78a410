#include "launcher/launched_box.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "base/fork.h"
#include "launcher/child.h"
#include "launcher/podman/podman_init.h"
#include "launcher/rootfs/overlay.h"
#include "launcher/storage/folder.h"

/* Address space that a process reserves for each thread's stack, though it uses little of it. */
enum {
	THREAD_STACK_BYTES = 8 << 20
};

/*
 * A box with less memory than this gets no huge pages. With them a program fills this much between two of
 * supervision's checks, and in very few page faults.
 */
enum {
	HUGE_PAGES_MIN_BYTES = 512 << 20
};

/*
 * With more descriptors than this, copying them in a fork costs the child more than fork_without_high_fds
 * costs the launcher.
 */
enum {
	MANY_FDS = 256
};

/* Successive boxes take successive processors. */
static void choose_cpus(struct confinement *confinement, unsigned cores)
{
	static unsigned next_cpu;
	cpu_set_t available;
	if (sched_getaffinity(0, sizeof(available), &available) < 0 ||
	    (unsigned)CPU_COUNT(&available) <= cores)
		return;
	confinement->pinned = true;
	for (; (unsigned)CPU_COUNT(&confinement->cpus) < cores; next_cpu = (next_cpu + 1) % CPU_SETSIZE)
		if (CPU_ISSET(next_cpu, &available))
			CPU_SET(next_cpu, &confinement->cpus);
}

static void choose_confinement(const struct launcher *launcher, struct launched_box *box)
{
	const struct limits *limits = &box->limits;
	struct confinement *confinement = &box->confinement;
	confinement->file_bytes = limits->disk_bytes;
	for (size_t i = 0; i < launcher->config->mount_count; i++)
		confinement->refuse_setid |= launcher->config->mounts[i].writable;

	if (launcher->cgroups.version && !runs_gvisor(launcher->config)) {
		/* The cgroup's own limit must be the one that is met, since only it counts refusals. */
		confinement->processes = 2 * limits->processes + 1;
	} else {
		confinement->processes = limits->processes + 1; /* the guest counts */
		/* Only a backstop to supervision, since programs reserve far more than they use. */
		confinement->data_bytes = 2 * limits->memory_bytes + (1ULL << 30) +
					  (uint64_t)limits->processes * THREAD_STACK_BYTES;
		confinement->small_pages =
			!runs_gvisor(launcher->config) && limits->memory_bytes < HUGE_PAGES_MIN_BYTES;
	}
	if (!launcher->cgroups.limits_cpu)
		choose_cpus(confinement, limits_cores(limits));
}

/* gVisor dies whole if its cgroup refuses it anything, so there the cgroup is only a backstop. */
static struct limits cgroup_limits(const struct launcher *launcher, struct limits limits)
{
	if (runs_gvisor(launcher->config)) {
		limits.memory_bytes += limits.memory_bytes / 2 + 4ULL * GVISOR_MEMORY_BYTES;
		limits.processes = GVISOR_THREADS + GVISOR_THREADS_EACH * limits.processes;
	}
	return limits;
}

/*
 * A plain fork copies every box's descriptors, only for the child to close them. This child starts by sharing
 * the launcher's table, and then unshares only the lowest descriptors, among which its end of @control has
 * been put. The launcher waits for that.
 */
static pid_t fork_without_high_fds(const struct launcher *launcher, int control[2], int *pidfd)
{
	if (dup3(control[1], launcher->low_fd, O_CLOEXEC) < 0)
		return -1;
	pid_t pid = fork_into(CLONE_NEWPID | CLONE_PIDFD | CLONE_FILES, pidfd);
	if (pid == 0) {
		control[1] = launcher->low_fd;
		if (close_range((unsigned)control[1] + 1, ~0U, CLOSE_RANGE_UNSHARE) < 0 ||
		    frame_send(control[1], "", 1, NULL) < 0)
			_exit(1);
		return 0;
	}
	struct pollfd left_or_died[] = { { control[0], POLLIN }, { *pidfd, POLLIN } };
	if (pid > 0 && TEMP_FAILURE_RETRY(poll(left_or_died, LENGTH(left_or_died), -1)) > 0)
		recv(control[0], &(char){ 0 }, 1, MSG_DONTWAIT);
	dup3(launcher->state_fd, launcher->low_fd, O_CLOEXEC);
	return pid;
}

int launched_box_begin(const struct launcher *launcher, struct launched_box *box, struct error *error)
{
	cleanup_pair int control[2] = { -1, -1 };
	if (frame_pair(control) < 0)
		return fail_errno(error, "make the guest's socket");
	/* A child also needs its volumes' descriptors, which may be high. */
	box->guest_pid = control[0] >= MANY_FDS && box->volumes.count == 0
				 ? fork_without_high_fds(launcher, control, &box->guest_pidfd)
				 : fork_into(CLONE_NEWPID | CLONE_PIDFD, &box->guest_pidfd);
	if (box->guest_pid < 0)
		return errno == EPERM ? fail_user_namespace(error, "create a PID namespace")
				      : fail_errno(error, "start the guest");
	if (box->guest_pid == 0) {
		close_fd(&control[0]);
		(launcher->config->podman ? child_become_podman_init : child_become_guest)(launcher, box,
											   control[1]);
	}
	volumes_close_trees(&box->volumes);
	shared_volumes_open(box, control[0]);
	return steal_fd(&control[0]);
}

/* A child that has already failed has left its reason on the socket, for the client. */
static int send_to_child(int control_fd, const void *frame, size_t size, const struct frame_fds *fds,
			 struct error *error)
{
	if (frame_send(control_fd, frame, size, fds) < 0 && errno != EPIPE && errno != ECONNRESET)
		return fail_errno(error, "set up the guest");
	return 0;
}

static int send_folder_and_overlay(const struct launcher *launcher, struct launched_box *box, int control_fd,
				   struct error *error)
{
	cleanup_fd int root_fd = -1;
	if (box->image.id[0]) {
		box->work_fd = folder_open_empty(launcher->state_fd, box->work_name, error);
		if (box->work_fd < 0)
			return -1;
		root_fd = overlay_open(launcher->images_home_fd, &launcher->identity, &box->image,
				       box->folder_fd, box->work_fd, error);
		if (root_fd < 0)
			return -1;
	}
	return send_to_child(control_fd, "", 1,
			     &(struct frame_fds){ root_fd < 0 ? 1 : 2, { box->folder_fd, root_fd } }, error);
}

int launched_box_finish(const struct launcher *launcher, struct launched_box *box, int control_fd,
			const struct launcher_request *request, struct error *error)
{
	box->folder_fd = request->staging_name[0]
				 ? folder_adopt(launcher->state_fd, request->staging_name, box->name, error)
				 : folder_open(launcher->state_fd, request->kept_name, box->name, error);
	if (box->folder_fd < 0 || send_folder_and_overlay(launcher, box, control_fd, error) < 0)
		return -1;

	/* The cgroups are made while the child mounts. The guest starts nothing before it has them. */
	cleanup_frame_fds struct frame_fds join_files = { 0 };
	choose_confinement(launcher, box);
	struct limits limits = cgroup_limits(launcher, box->limits);
	if (cgroup_create(&launcher->cgroups, box->name, &limits, error) < 0 ||
	    cgroup_open_join_files(&launcher->cgroups, box->name, &join_files, error) < 0)
		return -1;
	disk_watch_start(&box->disk, launcher->config, box->folder_fd);
	box->disk.volume_fds = box->volumes.writable_fds;
	box->disk.volume_count = box->volumes.count;
	return send_to_child(control_fd, &box->confinement, sizeof(box->confinement), &join_files, error);
}

void launched_box_report_breaches(const struct launched_box *box)
{
	/*
	 * The totals are cumulative, so if the socket has no room for this report, the next makes up for it.
	 */
	send(box->lease_fd, &box->breaches, sizeof(box->breaches), MSG_DONTWAIT | MSG_NOSIGNAL);
}

/*
 * The processes that the host sees are gVisor's own, and killing any of them would end gVisor. So the podman
 * init has the guest do the killing.
 */
void launched_box_kill_gvisor_processes(const struct launched_box *box)
{
	pidfd_send_signal(box->guest_pidfd, PODMAN_INIT_KILL_SIGNAL, NULL, 0);
}

void launched_box_stop_walker(struct launched_box *box)
{
	if (box->walker_pidfd >= 0)
		pidfd_send_signal(box->walker_pidfd, SIGKILL, NULL, 0);
	close_fd(&box->walker_pidfd);
	close_fd(&box->walker_answer_fd);
}

void launched_box_kill(struct launched_box *box)
{
	box->woken_us = 0;
	launched_box_stop_walker(box);
	if (box->guest_pidfd >= 0)
		pidfd_send_signal(box->guest_pidfd, SIGKILL, NULL, 0);
}

void launched_box_clean_up(const struct launcher *launcher, struct launched_box *box)
{
	if (box->folder_fd >= 0) {
		cgroup_remove(&launcher->cgroups, box->name);
		folder_discard(launcher->state_fd, box->name, box->folder_fd);
	}
	volumes_close(&box->volumes);
	shared_volumes_close(&box->shared);
	if (box->work_fd >= 0)
		folder_discard(launcher->state_fd, box->work_name, box->work_fd);
	close_fd(&box->work_fd);
	close_fd(&box->folder_fd);
	close_fd(&box->guest_pidfd);
	close_fd(&box->lease_fd);
}
