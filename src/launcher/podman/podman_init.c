#include "launcher/podman/podman_init.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <termios.h>

#include "base/fork.h"
#include "base/frame.h"
#include "base/io.h"
#include "base/layout.h"
#include "base/protocol.h"
#include "launcher/podman/podman.h"
#include "launcher/rootfs/host_root.h"

enum {
	KILL_WAIT_MS = 2000
};

struct podman_init {
	const struct image_key *image;
	const struct limits *limits;
	bool is_gvisor;
	int host_fd;
	int guest_fd;
	int log_fd; /* Podman's standard error, and the runtime's */
	pid_t container_pid;
	int container_pidfd; /* -1 if it never started, or has died already */
};

/* The reason is first in the log; what follows is Podman clearing up. */
static int fail_start(const struct podman_init *init, struct error *error)
{
	char log[sizeof(error->message)];
	ssize_t size = read(init->log_fd, log, sizeof(log) - 1);
	while (size > 0 && log[size - 1] == '\n')
		size--;
	log[size > 0 ? size : 0] = '\0';
	for (char *end = strchr(log, '\n'); end; end = strchr(end, '\n'))
		*end = ' ';
	return fail(error, ERROR_UNAVAILABLE, "Podman could not start a container: %s",
		    size > 0 ? log : "it gave no reason");
}

static int start_container(struct podman_init *init, const struct podman_config *podman,
			   const struct identity *identity, struct error *error)
{
	cleanup_pair int control[2] = { -1, -1 };
	cleanup_pair int log[2] = { -1, -1 };
	cleanup_fd int podman_pidfd = -1;
	pid_t pid = frame_pair(control) < 0 || pipe2(log, O_CLOEXEC | O_NONBLOCK) < 0
			    ? -1
			    : fork_into(CLONE_PIDFD, &podman_pidfd);
	if (pid < 0)
		return fail_errno(error, "start Podman");
	if (pid == 0)
		podman_run(podman, identity, init->image->many_ids, control[1], log[1]);
	init->guest_fd = steal_fd(&control[0]);
	init->log_fd = steal_fd(&log[0]);
	poll(&(struct pollfd){ podman_pidfd, POLLIN }, 1, -1);

	char text[16] = "";
	read_text_at(AT_FDCWD, PODMAN_PID_FILE, text, sizeof(text));
	init->container_pid = (pid_t)strtol(text, NULL, 10);
	init->container_pidfd = pidfd_open(init->container_pid, 0);
	return 0;
}

/* Returns the highest id among a process's threads, having moved those above @moved. */
static long move_threads(int threads_fd, long moved, const struct frame_fds *cgroups)
{
	cleanup_dir DIR *threads = fdopendir(threads_fd);
	long highest = moved;
	for (struct dirent *entry = threads ? readdir(threads) : NULL; entry; entry = readdir(threads)) {
		long id = strtol(entry->d_name, NULL, 10);
		for (int i = 0; id > moved && i < cgroups->count; i++)
			if (write(cgroups->fd[i], entry->d_name, strlen(entry->d_name)) < 0 && errno != ESRCH)
				return -1;
		highest = id > highest ? id : highest;
	}
	return highest;
}

/*
 * Moves every gVisor thread into the box's cgroups, since the host cannot tell gVisor from the processes that
 * it runs. That is done only now, so that a small limit does not starve gVisor's start. Thread ids rise, so a
 * pass that meets no new one is the last.
 */
static int move_gvisor(const struct frame_fds *cgroups, struct error *error)
{
	cleanup_dir DIR *processes = opendir("/proc");
	long highest = processes ? 1 : -1;
	for (long moved = 0; highest > moved;) {
		moved = highest;
		rewinddir(processes);
		for (struct dirent *entry = readdir(processes); entry && highest > 0;
		     entry = readdir(processes)) {
			char path[NAME_MAX + 16];
			snprintf(path, sizeof(path), "/proc/%s/task", entry->d_name);
			long found = move_threads(open(path, O_DIRECTORY | O_CLOEXEC), moved, cgroups);
			highest = found < 0 || found > highest ? found : highest;
		}
	}
	return highest < 0 ? fail_errno(error, "move gVisor into the sandbox's cgroup") : 0;
}

static void send_containment(const struct podman_init *init)
{
	const struct image_key *image = init->image;
	struct containment containment;
	memset(&containment, 0, sizeof(containment)); /* the padding enters the box too */
	containment.in_gvisor = init->is_gvisor;
	containment.many_ids = image->many_ids;
	containment.uid = image->id[0] ? image->uid : SANDBOX_UID;
	containment.gid = image->id[0] ? image->gid : SANDBOX_UID;
	containment.groups = image->groups;
	containment.limits = *init->limits;
	frame_send(init->guest_fd, &containment, sizeof(containment), NULL);
}

static int await_guest(const struct podman_init *init, struct error *error)
{
	/*
	 * Podman's monitor holds the guest's end of the socket too, so the socket alone would not show the
	 * guest's death.
	 */
	struct pollfd watched[] = { { init->guest_fd, POLLIN }, { init->container_pidfd, POLLIN } };
	struct greeting greeting;
	if (poll(watched, LENGTH(watched), init->container_pidfd < 0 ? 0 : -1) < 0 || !watched[0].revents ||
	    frame_receive(init->guest_fd, &greeting, sizeof(greeting), NULL) < 0)
		return fail_start(init, error);
	*error = greeting.error;
	return greeting.pid ? 0 : -1;
}

static int enter_supervised_root(const struct podman_init *init, struct error *error)
{
	char root[32];
	snprintf(root, sizeof(root), "/proc/%d/root", init->container_pid);
	/* The host cannot look into gVisor, so it watches gVisor's own processes. */
	if (init->is_gvisor
		    ? mount("/proc", STAGED_ROOT "/proc", NULL, MS_BIND, NULL) < 0 || chdir(STAGED_ROOT) < 0
		    : chdir(root) < 0)
		return fail_errno(error, "look into the container");
	return 0;
}

static int set_up_container(struct podman_init *init, const struct podman_config *podman,
			    const struct identity *identity, struct error *error)
{
	struct confinement confinement;
	cleanup_frame_fds struct frame_fds cgroups = { 0 };
	if (frame_receive(init->host_fd, &confinement, sizeof(confinement), &cgroups) < 0)
		return fail_errno(error, "receive the sandbox's limits");
	if (init->is_gvisor && confinement.pinned &&
	    sched_setaffinity(0, sizeof(confinement.cpus), &confinement.cpus) < 0)
		return fail_errno(error, "choose processors");
	confinement.pinned &= !init->is_gvisor;

	if (podman_prepare(error) < 0 || start_container(init, podman, identity, error) < 0)
		return -1;
	send_containment(init);
	frame_send(init->guest_fd, &confinement, sizeof(confinement), init->is_gvisor ? NULL : &cgroups);
	if (await_guest(init, error) < 0 || (init->is_gvisor && move_gvisor(&cgroups, error) < 0))
		return -1;
	return enter_supervised_root(init, error);
}

/*
 * Opens a terminal that carries bytes unchanged. The guest bridges it to a terminal of gVisor's, which
 * programs can recognise.
 */
static int open_raw_terminal(void)
{
	struct termios mode;
	cleanup_fd int master_fd = open(STAGED_ROOT "/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (master_fd < 0 || unlockpt(master_fd) < 0 || tcgetattr(master_fd, &mode) < 0)
		return -1;
	cfmakeraw(&mode);
	return tcsetattr(master_fd, TCSANOW, &mode) < 0 ? -1 : steal_fd(&master_fd);
}

static void forward_request(const struct podman_init *init)
{
	struct guest_request request;
	cleanup_frame_fds struct frame_fds fds = { 0 };
	if (frame_receive(init->host_fd, &request, sizeof(request), &fds) < 0) {
		if (errno == EPIPE)
			_exit(0);
		return;
	}
	if (request.op == GUEST_SOCKET) {
		frame_send_opened(fds.fd[0],
				  socket(request.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	} else if (request.op == GUEST_TERMINAL && init->is_gvisor) {
		frame_send_opened(fds.fd[0], open_raw_terminal());
	} else {
		struct winsize size;
		if (request.op == GUEST_SPAWN && init->is_gvisor && ioctl(fds.fd[2], TIOCGWINSZ, &size) == 0)
			request.bridge = (struct bridge_request){ true, { size.ws_row, size.ws_col } };
		frame_send(init->guest_fd, &request, sizeof(request), &fds);
	}
}

/*
 * Handles PODMAN_INIT_KILL_SIGNAL. No request is forwarded meanwhile, and the signal is consumed last. So
 * however often it is sent while processes are dying, it does not kill the run that comes next.
 */
static void kill_container_processes(const struct podman_init *init, int signal_fd)
{
	struct guest_request request = { .op = GUEST_KILL_TAG, .tag = EVERY_TAG };
	/* A guest that is not reading must not keep us from noticing that the host has gone. */
	if (poll(&(struct pollfd){ init->guest_fd, POLLOUT }, 1, 0) > 0) {
		cleanup_fd int channel_fd =
			frame_open_channel(init->guest_fd, &request, sizeof(request), NULL);
		struct pollfd watched[] = { { channel_fd, POLLIN }, { init->host_fd, POLLRDHUP } };
		poll(watched, LENGTH(watched), channel_fd < 0 ? 0 : KILL_WAIT_MS);
	}
	struct signalfd_siginfo signal;
	if (read(signal_fd, &signal, sizeof(signal)) < 0)
		_exit(1);
}

int podman_init_main(const struct podman_config *podman, const struct identity *identity,
		     const struct image_key *image, const struct limits *limits, int control_fd,
		     struct error *error)
{
	struct podman_init init = {
		.image = image, .limits = limits, .is_gvisor = podman->is_gvisor, .host_fd = control_fd
	};
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, PODMAN_INIT_KILL_SIGNAL);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	/* The launcher can follow our /proc/PID/cwd only while we are dumpable. */
	prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
	prctl(PR_SET_NAME, "sandlot-keeper", 0, 0, 0);
	cleanup_fd int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	if (signal_fd < 0)
		return fail_errno(error, "listen for the launcher");
	if (set_up_container(&init, podman, identity, error) < 0)
		return -1;
	frame_send(control_fd, &(struct greeting){ .pid = 1 }, sizeof(struct greeting), NULL);

	for (;;) {
		struct pollfd watched[] = { { init.container_pidfd, POLLIN },
					    { signal_fd, POLLIN },
					    { control_fd, POLLIN } };
		poll(watched, LENGTH(watched), -1);
		if (watched[0].revents)
			_exit(0);
		if (watched[1].revents)
			kill_container_processes(&init, signal_fd);
		if (watched[2].revents)
			forward_request(&init);
	}
}
