#include "warm/warm.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/protocol.h"
#include "guest/become.h"
#include "walls/walls.h"

/* A worker's state. It is global because the functions that Python calls take no handle. */
static int worker_fd = PARENT_SOCKET_FD;
static struct job job;

/*
 * Returns true in the worker. Its parent is a go-between that exits at once, so that the guest adopts it. The
 * go-between shares our memory, which saves copying the interpreter twice. It takes no lock, since code in
 * the box could kill it at any moment.
 */
static bool fork_orphan(void)
{
	pid_t go_between = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
	if (go_between == 0) {
		if (_Fork() == 0) /* NOLINT(clang-analyzer-unix.Vfork) */
			return true;
		_exit(0);
	}
	if (go_between > 0)
		waitpid(go_between, NULL, 0);
	return false;
}

static int enter_sandbox(const struct confinement *confinement, const struct frame_fds *fds,
			 struct error *error)
{
	struct frame_fds cgroups = { .count = fds->count - 2 };
	memcpy(cgroups.fd, fds->fd + 2, sizeof(int) * (size_t)cgroups.count);

	int namespaces =
		CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
	if (setns(fds->fd[1], namespaces) < 0)
		return fail_errno(error, "join the sandbox's namespaces");
	if (walls_raise(error) < 0 || walls_confine(confinement, &cgroups, error) < 0)
		return -1;

	cleanup_fd int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (keep_only_fds((int[]){ null_fd, null_fd, null_fd, fds->fd[0] }, PARENT_SOCKET_FD + 1) < 0)
		return fail_errno(error, "close the parent's descriptors");
	steal_fd(&null_fd);
	return 0;
}

void sandlot_warm_become_worker(void)
{
	struct greeting greeting = { .pid = getpid() };
	if (frame_send(worker_fd, &greeting, sizeof(greeting), NULL) < 0)
		_exit(0);
}

static void enter_and_greet(const struct confinement *confinement, const struct frame_fds *fds)
{
	struct greeting greeting = { 0 };
	if (enter_sandbox(confinement, fds, &greeting.error) < 0) {
		frame_send(fds->fd[0], &greeting, sizeof(greeting), NULL);
		_exit(1);
	}
	sandlot_warm_become_worker();
}

/*
 * Whether the host has closed the worker's socket, as it does when the box was taken for something else while
 * this parent loaded.
 */
static bool is_withdrawn(int request_fd)
{
	return poll(&(struct pollfd){ .fd = request_fd }, 1, 0) > 0;
}

int sandlot_warm_serve(void)
{
	/* Each worker pays to map, and to unmap, every page that the parent holds. */
	malloc_trim(0);
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || frame_send(PARENT_SOCKET_FD, "r", 1, NULL) < 0)
		_exit(1);

	for (;;) {
		struct confinement confinement;
		struct frame_fds fds;
		if (frame_receive(PARENT_SOCKET_FD, &confinement, sizeof(confinement), &fds) < 0)
			_exit(0);
		if (fds.count >= 2 && !is_withdrawn(fds.fd[0]) && setns(fds.fd[1], CLONE_NEWPID) == 0 &&
		    fork_orphan()) {
			enter_and_greet(&confinement, &fds);
			return 0;
		}
		frame_fds_close(&fds);
	}
}

int sandlot_warm_is_kept_waiting(int milliseconds)
{
	return poll(&(struct pollfd){ .fd = worker_fd, .events = POLLIN }, 1, milliseconds) == 0;
}

const char *sandlot_warm_receive(size_t *size)
{
	/* On any failure the engine sees the socket close, and the cold path then reports the cause. */
	struct error error;
	struct frame_fds fds;
	if (frame_receive(worker_fd, &(char){ 0 }, 1, &fds) < 0 || fds.count < 1 ||
	    job_decode(fds.fd[0], &job, &error) < 0)
		_exit(0);
	/*
	 * Only now may the box's other processes inspect the worker: until it had a job, its box could go to
	 * another API key. Like any process, it must be dumpable for /dev/stdout to open.
	 */
	prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
	worker_fd = become_job(&job, fds.fd + 1, fds.count - 1, worker_fd, &error);
	if (worker_fd < 0)
		_exit(1);

	/*
	 * Returns the argument count, the arguments and the environment as one block of strings. The last two
	 * already lie side by side, and the count overwrites strings before them that are no longer needed.
	 */
	char count[16];
	size_t argument_count = 1;
	while (job.argv[argument_count])
		argument_count++;
	size_t count_size = (size_t)snprintf(count, sizeof(count), "%zu", argument_count) + 1;
	char *strings = memcpy(job.argv[0] - count_size, count, count_size);
	*size = (size_t)(job.script - strings);
	return strings;
}

static void send_start_kind(char kind)
{
	if (frame_send(worker_fd, &kind, 1, NULL) < 0)
		_exit(1);
	close_fd(&worker_fd);
}

void sandlot_warm_accept(void)
{
	send_start_kind(WORKER_WARM);
}

void sandlot_warm_decline(void)
{
	send_start_kind(WORKER_COLD);
	become_program(&job);
}
