#include "guest/runs.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/layout.h"
#include "base/tree.h"
#include "guest/become.h"
#include "guest/bridge.h"
#include "guest/tags.h"
#include "walls/walls.h"

/* Added to every timeout, so that even the shortest stops the code, and not the steps that start it. */
enum {
	START_ALLOWANCE_MS = 20
};

/* How long a killed run waits for its other processes, to count what they used. */
enum {
	STRAGGLERS_MS = 200
};

/* How long any run waits for its terminal bridge to pass on the last output. */
enum {
	BRIDGE_MS = 2000
};

struct run {
	struct event_source channel; /* closed once the host has closed its end */
	struct run *next;
	pid_t pid;
	uint32_t tag;
	int job_fd;
	struct bridge bridge;
	int64_t deadline_us;
	bool timed_out;
	bool killed;
	int wait_status; /* once @pid is 0 */
	uint64_t cpu_us;
	uint64_t peak_memory_bytes;
	uint64_t page_faults;
};

static void run_free(struct guest *guest, struct run *run)
{
	struct run **link = &guest->runs;
	while (*link != run)
		link = &(*link)->next;
	*link = run->next;
	event_source_close(guest, &run->channel);
	close_fd(&run->job_fd);
	bridge_clear(&run->bridge);
	free(run);
}

static void run_kill(struct run *run)
{
	/* An interpreter bears the tag of its latest call, which may not be this run's. */
	kill(run->pid, SIGKILL);
	tag_signal(run->tag, SIGKILL, 0);
	run->killed = true;
	run->deadline_us = NO_DEADLINE;
}

static void handle_run_action(struct guest *guest, struct event_source *channel)
{
	struct run *run = (struct run *)channel;
	struct run_action action;
	if (frame_receive(channel->fd, &action, sizeof(action), NULL) < 0) {
		event_source_close(guest, channel);
		action.kind = RUN_ACTION_KILL;
	}
	if (!run->pid)
		return;

	switch (action.kind) {
	case RUN_ACTION_SIGNAL:
		kill(run->pid, action.signal);
		break;
	case RUN_ACTION_SIGNAL_GROUP:
		if (kill(-run->pid, action.signal) < 0)
			kill(run->pid, action.signal);
		break;
	case RUN_ACTION_SIGNAL_CHILDREN:
		tag_signal(run->tag, action.signal, run->pid);
		break;
	case RUN_ACTION_RESIZE:
		bridge_resize(&run->bridge, action.window, run->pid);
		break;
	case RUN_ACTION_RELEASE:
		run_free(guest, run);
		break;
	default:
		run_kill(run);
	}
}

static void send_refused(int channel_fd, const struct error *error)
{
	struct run_status status = { .kind = RUN_REFUSED, .error = *error };
	frame_send(channel_fd, &status, sizeof(status), NULL);
}

/* Takes ownership of @bridge, and of the channel and the job in @fds. */
static void run_add(struct guest *guest, const struct guest_request *request, pid_t pid, struct bridge bridge,
		    struct frame_fds *fds)
{
	struct run *run = calloc(1, sizeof(*run));
	if (!run) {
		kill(pid, SIGKILL);
		bridge_clear(&bridge);
		return;
	}
	*run = (struct run){
		.channel = { .ready = handle_run_action, .fd = steal_fd(&fds->fd[0]) },
		.next = guest->runs,
		.pid = pid,
		.tag = request->tag,
		.job_fd = fds->count > 1 ? steal_fd(&fds->fd[1]) : -1,
		.bridge = bridge,
		.deadline_us =
			deadline_after_ms(request->timeout_ms ? request->timeout_ms + START_ALLOWANCE_MS : 0),
	};
	guest->runs = run;
	if (event_source_add(guest, &run->channel) < 0)
		run_kill(run);
}

static void send_started(int channel_fd, pid_t pid)
{
	struct run_status status = { .kind = RUN_STARTED, .pid = pid };
	frame_send(channel_fd, &status, sizeof(status), NULL);
}

static noreturn void start_job(const struct guest *guest, const struct frame_fds *fds)
{
	struct error error = { .message = "tag the process" };
	struct job job;
	int channel_fd = -1;
	if (job_decode(fds->fd[1], &job, &error) == 0 && tag_set(0, job.tag) == 0 &&
	    walls_confine(&guest->confinement, &guest->cgroups, &error) == 0)
		channel_fd = become_job(&job, fds->fd + 2, fds->count - 2, fds->fd[0], &error);
	if (channel_fd < 0) {
		send_refused(fds->fd[0], &error);
		_exit(1);
	}
	send_started(channel_fd, getpid());
	close(channel_fd);
	become_program(&job);
}

void runs_spawn(struct guest *guest, const struct guest_request *request, struct frame_fds *fds)
{
	if (fds->count < 2)
		return;
	struct bridge bridge = BRIDGE_NONE;
	pid_t pid = request->bridge.wanted && bridge_start(&bridge, request->bridge.window, fds) < 0 ? -1
												     : fork();
	if (pid == 0)
		start_job(guest, fds);
	if (pid > 0) {
		run_add(guest, request, pid, bridge, fds);
		return;
	}
	struct error error;
	error_set_errno(&error, "start a process");
	bridge_clear(&bridge);
	send_refused(fds->fd[0], &error);
}

void runs_watch(struct guest *guest, const struct guest_request *request, struct frame_fds *fds)
{
	if (request->pid <= 1 || tag_set(request->pid, request->tag) < 0) {
		struct error error;
		error_set(&error, ERROR_UNAVAILABLE, "process %d has gone", request->pid);
		send_refused(fds->fd[0], &error);
		return;
	}
	send_started(fds->fd[0], request->pid);
	run_add(guest, request, request->pid, BRIDGE_NONE, fds);
}

static bool has_files_beside_script(const struct run *run)
{
	static const char *const usual[] = { ".", "..", SANDBOX_DRIVER_FILES };
	char path[64];
	snprintf(path, sizeof(path), SANDBOX_CODE "/%u", run->tag);
	cleanup_dir DIR *folder = opendir(path);
	unsigned others = 0;
	for (struct dirent *entry; folder && others < 2 && (entry = readdir(folder));) {
		size_t i = 0;
		while (i < LENGTH(usual) && strcmp(entry->d_name, usual[i]) != 0)
			i++;
		others += i == LENGTH(usual);
	}
	return others > 1; /* one is the script */
}

/*
 * Replaces the content of the job's memory file, which the host also holds, with @heading and the run's
 * report.
 */
static void store_report(const struct run *run, const char *heading)
{
	char path[64];
	snprintf(path, sizeof(path), SANDBOX_CODE "/%u/" SANDBOX_REPORT_NAME, run->tag);

	struct stat status;
	cleanup_fd int report_fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (ftruncate(run->job_fd, 0) == 0 && lseek(run->job_fd, 0, SEEK_SET) == 0 &&
	    write_all(run->job_fd, heading, strlen(heading)) == 0 && report_fd >= 0 &&
	    fstat(report_fd, &status) == 0 && S_ISREG(status.st_mode))
		sendfile(run->job_fd, report_fd, NULL, REPORT_MAX_BYTES);
}

static void remove_code_folder(const struct run *run)
{
	char path[64];
	snprintf(path, sizeof(path), SANDBOX_CODE "/%u", run->tag);
	tree_remove(AT_FDCWD, path);
}

static void run_finish(struct guest *guest, struct run *run)
{
	bool leaves_files = run->job_fd >= 0 && run->channel.fd >= 0 && has_files_beside_script(run);
	if (run->job_fd >= 0)
		store_report(run, leaves_files ? SANDBOX_FILES_LEFT_LINE : "");
	struct run_status status = {
		.kind = RUN_EXITED,
		.wait_status = run->wait_status,
		.timed_out = run->timed_out,
		.faulted_mib = (uint16_t)MIN(run->page_faults * (uint64_t)getpagesize() >> 20, UINT16_MAX),
		.cpu_us = run->cpu_us,
		.peak_memory_bytes = run->peak_memory_bytes,
	};
	frame_send(run->channel.fd, &status, sizeof(status), NULL);
	/* Removed after the status is sent, so that no caller waits, but before any later request. */
	if (run->job_fd >= 0 && !leaves_files)
		remove_code_folder(run);
	run_free(guest, run);
}

static void run_account(struct run *run, const struct rusage *usage)
{
	run->cpu_us += (uint64_t)((usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 +
				  usage->ru_utime.tv_usec + usage->ru_stime.tv_usec);
	run->page_faults += (uint64_t)usage->ru_minflt;
	uint64_t peak_bytes = (uint64_t)usage->ru_maxrss * 1024;
	if (peak_bytes > run->peak_memory_bytes)
		run->peak_memory_bytes = peak_bytes;
}

/*
 * A child that calls PTRACE_TRACEME makes the guest its tracer, and wait then reports its stops, asked or
 * not. Detaches, passing on the signal that the child stopped at, unless that is only the trap which exec
 * raises for a tracer.
 */
static void detach_tracee(pid_t pid)
{
	siginfo_t cause = { 0 };
	ptrace(PTRACE_GETSIGINFO, pid, NULL, &cause);
	bool is_for_tracer = cause.si_signo == SIGTRAP && cause.si_code == SI_USER && cause.si_pid == pid;
	ptrace(PTRACE_DETACH, pid, NULL, (long)(is_for_tracer ? 0 : cause.si_signo));
}

void runs_reap(struct guest *guest)
{
	/* A stream of dying orphans must not keep the guest from its deadlines: yield, and come back. */
	for (int reaped = 0; reaped < 64; reaped++) {
		/* Look before reaping, while the tag can still be read. */
		siginfo_t child = { 0 };
		if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 || child.si_pid == 0)
			return;
		if (child.si_code == CLD_TRAPPED) {
			detach_tracee(child.si_pid);
			continue;
		}
		uint32_t tag = tag_of(child.si_pid);
		int wait_status = 0;
		struct rusage usage = { 0 };
		wait4(child.si_pid, &wait_status, __WALL | WNOHANG, &usage);

		for (struct run *run = guest->runs, *next; run; run = next) {
			next = run->next;
			if (run->pid == child.si_pid || run->tag == tag)
				run_account(run, &usage);
			if (run->pid == child.si_pid) {
				run->pid = 0;
				run->wait_status = wait_status;
				run->deadline_us =
					deadline_after_ms(run->bridge.pid ? BRIDGE_MS : STRAGGLERS_MS);
				bridge_finish(&run->bridge);
			}
			if (run->bridge.pid == child.si_pid)
				run->bridge.pid = 0;
			if (!run->pid && !run->bridge.pid && !(run->killed && tag_is_in_use(run->tag)))
				run_finish(guest, run);
		}
	}
	raise(SIGCHLD);
}

int64_t runs_enforce_deadlines(struct guest *guest)
{
	int64_t next_us = NO_DEADLINE;
	for (struct run *run = guest->runs, *next; run; run = next) {
		next = run->next;
		bool overdue = run->deadline_us != NO_DEADLINE && run->deadline_us <= clock_now_us();
		if (overdue && !run->pid) {
			run_finish(guest, run);
			continue;
		}
		if (overdue) {
			run->timed_out = true;
			run_kill(run);
		}
		if (run->deadline_us < next_us)
			next_us = run->deadline_us;
	}
	return next_us;
}

void runs_postpone(struct guest *guest, int64_t delay_us)
{
	for (struct run *run = guest->runs; run; run = run->next)
		if (run->deadline_us != NO_DEADLINE)
			run->deadline_us += delay_us;
}
