#include "backend/process.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/clock.h"

/* A warm parent may have numpy, pandas and matplotlib to load first. */
enum {
	WORKER_TIMEOUT_MS = 20000
};

/* For requests whose callers can do without an answer. */
enum {
	BRIEF_TIMEOUT_MS = 1000
};

static int fail_guest(struct error *error)
{
	return fail(error, ERROR_UNAVAILABLE, "the sandbox %s",
		    errno == ETIMEDOUT ? "does not answer" : "has died");
}

void process_clear(struct process *process)
{
	close_fd(&process->channel_fd);
	close_fd(&process->job_fd);
}

uint32_t box_new_tag(struct box *box)
{
	return atomic_fetch_add(&box->last_tag, 1) + 1;
}

bool box_dies_within(const struct box *box, int wait_ms)
{
	return poll(&(struct pollfd){ .fd = box->control_fd, .events = POLLIN }, 1, wait_ms) > 0;
}

static int request_within(struct box *box, struct guest_request request, const struct frame_fds *fds,
			  int64_t timeout_ms, struct error *error)
{
	box_ops(box)->wake(box);
	int channel_fd = frame_open_channel_by(box->control_fd, &request, sizeof(request), fds,
					       deadline_after_ms(timeout_ms));
	if (channel_fd < 0)
		return errno == EPIPE || errno == ECONNRESET || errno == ETIMEDOUT
			       ? fail_guest(error)
			       : fail_errno(error, "reach the sandbox");
	return channel_fd;
}

int box_request(struct box *box, struct guest_request request, const struct frame_fds *fds,
		struct error *error)
{
	return request_within(box, request, fds, MAX(GUEST_TIMEOUT_MS, box->start_timeout_ms), error);
}

static int query_guest_briefly(struct box *box, enum guest_op op, void *answer, size_t size,
			       struct error *error)
{
	cleanup_fd int channel_fd =
		request_within(box, (struct guest_request){ .op = op }, NULL, BRIEF_TIMEOUT_MS, error);
	if (channel_fd < 0)
		return -1;
	/* By the host's clock, since the box may be frozen meanwhile. */
	if (frame_receive_by(channel_fd, answer, size, NULL, deadline_after_ms(BRIEF_TIMEOUT_MS)) < 0)
		return fail_guest(error);
	return 0;
}

void box_drain(struct box *box, int pipe_fd)
{
	struct guest_request request = { .op = GUEST_DRAIN };
	frame_send_by(box->control_fd, &request, sizeof(request), &(struct frame_fds){ 1, { pipe_fd } },
		      deadline_after_ms(BRIEF_TIMEOUT_MS));
}

int box_list_processes(struct box *box, struct process_list *list, struct error *error)
{
	if (query_guest_briefly(box, GUEST_LIST_PROCESSES, list, sizeof(*list), error) < 0)
		return -1;
	list->count = MIN(list->count, PROCESS_LIST_MAX);
	return 0;
}

int box_read_usage(struct box *box, struct box_usage *usage, struct error *error)
{
	return query_guest_briefly(box, GUEST_USAGE, usage, sizeof(*usage), error);
}

static bool is_terminal_master(int fd)
{
	return ioctl(fd, TIOCGPTN, &(unsigned){ 0 }) == 0;
}

static bool is_tcp_socket(int fd)
{
	int protocol = 0;
	socklen_t size = sizeof(protocol);
	return getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 && protocol == IPPROTO_TCP;
}

/* Has the guest open @what, and checks that this is what it sent. */
static int open_in_box(struct box *box, struct guest_request request, bool (*is_expected)(int fd),
		       const char *what, struct error *error)
{
	cleanup_fd int channel_fd = box_request(box, request, NULL, error);
	if (channel_fd < 0)
		return -1;
	int32_t number;
	cleanup_frame_fds struct frame_fds fds = { 0 };
	if (box_receive(box, channel_fd, &number, sizeof(number), &fds, GUEST_TIMEOUT_MS) < 0)
		return fail_guest(error);
	/* The guest's errno is bounded, since g_strerror caches the text of every number for ever. */
	if (number != 0 || fds.count != 1 || !is_expected(fds.fd[0]))
		return fail(error, ERROR_BUSY, "open %s in the sandbox: %s", what,
			    g_strerror(number > 0 && number <= ERRNO_MAX ? number : EMFILE));
	if (ioctl(fds.fd[0], FIONBIO, &(int){ 1 }) < 0)
		return fail_errno(error, "set up %s", what);
	return steal_fd(&fds.fd[0]);
}

int box_open_terminal(struct box *box, struct error *error)
{
	return open_in_box(box, (struct guest_request){ .op = GUEST_TERMINAL }, is_terminal_master,
			   "a terminal", error);
}

int box_open_socket(struct box *box, int family, struct error *error)
{
	struct guest_request request = { .op = GUEST_SOCKET, .family = family };
	return open_in_box(box, request, is_tcp_socket, "a socket", error);
}

/* Sends a GUEST_SPAWN or a GUEST_WATCH, and waits for the status that says whether the run began. */
static int begin_run(struct box *box, struct guest_request request, const struct frame_fds *fds,
		     struct process *process, struct error *error)
{
	process->tag = request.tag;
	process->channel_fd = box_request(box, request, fds, error);
	if (process->channel_fd < 0)
		return -1;

	struct run_status status;
	if (box_receive(box, process->channel_fd, &status, sizeof(status), NULL,
			MAX(GUEST_TIMEOUT_MS, box->start_timeout_ms)) < 0)
		return errno == ETIMEDOUT ? fail(error, ERROR_TIMEOUT, "the sandbox does not answer")
					  : fail_guest(error);
	if (status.kind == RUN_REFUSED) {
		*error = status.error;
		error_sanitize(error);
		return -1;
	}
	process->pid = status.pid;
	return status.kind == RUN_STARTED && status.pid > 0
		       ? 0
		       : fail(error, ERROR_UNAVAILABLE, "the process died before it started");
}

static struct frame_fds prepend_job_fd(const struct process *process, const struct frame_fds *fds)
{
	struct frame_fds all = { 1, { process->job_fd } };
	for (int i = 0; i < fds->count; i++)
		all.fd[all.count++] = fds->fd[i];
	return all;
}

int process_spawn(struct box *box, const struct job *job, const struct frame_fds *fds, int64_t timeout_ms,
		  struct process *process, struct error *error)
{
	process->job_fd = job_encode(job, error);
	if (process->job_fd < 0)
		return -1;
	struct guest_request request = { .op = GUEST_SPAWN, .tag = job->tag, .timeout_ms = timeout_ms };
	struct frame_fds all = prepend_job_fd(process, fds);
	return begin_run(box, request, &all, process, error);
}

int process_spawn_warm(struct box *box, int worker_fd, const struct job *job, const struct frame_fds *fds,
		       int64_t timeout_ms, struct process *process, struct error *error)
{
	process->job_fd = job_encode(job, error);
	if (process->job_fd < 0)
		return -1;
	struct greeting greeting;
	if (box_receive(box, worker_fd, &greeting, sizeof(greeting), NULL, WORKER_TIMEOUT_MS) < 0)
		return fail(error, ERROR_UNAVAILABLE, "no warm Python came: %s", g_strerror(errno));
	error_sanitize(&greeting.error);
	if (!greeting.pid)
		return fail(error, ERROR_UNAVAILABLE, "the warm Python could not enter: %s",
			    greeting.error.message);

	/* The guest must be watching, and the tag in place, before the worker has any code. */
	struct guest_request request = { GUEST_WATCH, job->tag, greeting.pid, timeout_ms };
	if (begin_run(box, request, &(struct frame_fds){ 1, { process->job_fd } }, process, error) < 0)
		return -1;

	struct frame_fds all = prepend_job_fd(process, fds);
	char method = 0;
	if (frame_send(worker_fd, "", 1, &all) < 0 ||
	    box_receive(box, worker_fd, &method, 1, NULL, GUEST_TIMEOUT_MS) < 0)
		return fail(error, errno == ETIMEDOUT ? ERROR_TIMEOUT : ERROR_UNAVAILABLE,
			    "the warm Python did not take the job");
	process->warm = method == WORKER_WARM;
	return 0;
}

int process_watch(struct box *box, pid_t pid, int64_t timeout_ms, struct process *process,
		  struct error *error)
{
	return begin_run(box, (struct guest_request){ GUEST_WATCH, box_new_tag(box), pid, timeout_ms }, NULL,
			 process, error);
}

/* Never waits: a guest that has left hundreds of actions unread would put off the run's deadline. */
static void send_action(const struct process *process, struct run_action action)
{
	frame_send_by(process->channel_fd, &action, sizeof(action), NULL, 0);
}

void process_send_action(const struct process *process, enum run_action_kind kind, int signal)
{
	send_action(process, (struct run_action){ kind, signal });
}

void process_resize(const struct process *process, struct window window)
{
	send_action(process, (struct run_action){ .kind = RUN_ACTION_RESIZE, .window = window });
}

int process_read_exit(const struct process *process, struct run_status *status, struct error *error)
{
	if (frame_receive_by(process->channel_fd, status, sizeof(*status), NULL, 0) < 0 ||
	    status->kind != RUN_EXITED)
		return fail(error, ERROR_UNAVAILABLE, "the sandbox has died");
	return 0;
}

void process_sweep(struct box *box, const struct process *process)
{
	struct error ignored;
	cleanup_fd int channel_fd = box_request(
		box, (struct guest_request){ .op = GUEST_KILL_TAG, .tag = process->tag }, NULL, &ignored);
	if (channel_fd >= 0)
		poll(&(struct pollfd){ .fd = channel_fd, .events = POLLIN }, 1, GUEST_TIMEOUT_MS);
}

GBytes *process_read_report(const struct process *process)
{
	struct stat status;
	if (fstat(process->job_fd, &status) < 0 || status.st_size <= 0)
		return NULL;
	size_t size = MIN((size_t)status.st_size, REPORT_MAX_BYTES);
	char *text = g_malloc(size);
	ssize_t got = pread(process->job_fd, text, size, 0);
	return g_bytes_new_take(text, got > 0 ? (size_t)got : 0);
}
