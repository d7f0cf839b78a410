/*
 * Freezing every process. Given a frozen cgroup, the guest moves them into it. Otherwise it stops them by
 * signal, parents first, and continues them children first: a shell that saw its job stop would take the
 * terminal from it.
 */
#include "guest/freeze.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "guest/runs.h"

enum {
	IN_ORDER_MS = 2000, /* after this, all that still run are stopped at once */
	GIVE_UP_MS = 4000,  /* after this, one busy in the kernel is left to stop when it returns */
	PASS_INTERVAL_US = 500,
};

struct freeze {
	int freezer_fd; /* the frozen cgroup's cgroup.procs; or -1 */
	pid_t *pids;    /* in the order in which they were frozen */
	size_t count;
	bool stopped_all;
};

static bool remember_pid(struct freeze *freeze, pid_t pid)
{
	for (size_t i = 0; i < freeze->count; i++)
		if (freeze->pids[i] == pid)
			return false;
	pid_t *pids = reallocarray(freeze->pids, freeze->count + 1, sizeof(pid));
	if (!pids)
		return false;
	freeze->pids = pids;
	freeze->pids[freeze->count++] = pid;
	return true;
}

/*
 * Whether no thread of @pid can run, which is also true of a process that has gone. If one can, sets
 * *@parent.
 */
static bool is_stopped(pid_t pid, pid_t *parent)
{
	char path[NAME_MAX + 16];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	cleanup_dir DIR *threads = opendir(path);
	for (struct dirent *entry = threads ? readdir(threads) : NULL; entry; entry = readdir(threads)) {
		char text[128];
		snprintf(path, sizeof(path), "%s/stat", entry->d_name);
		/* "PID (NAME) STATE PARENT …" */
		const char *end =
			entry->d_name[0] != '.' && read_text_at(dirfd(threads), path, text, sizeof(text)) > 0
				? strrchr(text, ')')
				: NULL;
		if (end && strlen(end) > 4 && !strchr("TtZX", end[2])) {
			*parent = (pid_t)strtol(end + 4, NULL, 10);
			return false;
		}
	}
	return true;
}

/* Returns whether @pid was frozen already. If the cgroup refuses it, falls back to signals. */
static bool move_to_freezer(struct freeze *freeze, pid_t pid)
{
	char number[16];
	size_t length = (size_t)snprintf(number, sizeof(number), "%d", pid);
	if (!remember_pid(freeze, pid))
		return true;
	if (write(freeze->freezer_fd, number, length) < 0 && errno != ESRCH) {
		freeze->freezer_fd = -1;
		freeze->count = 0;
	}
	return false;
}

/* Returns whether @pid was stopped already. It is signalled only once its parent has stopped. */
static bool stop_by_signal(struct freeze *freeze, pid_t pid)
{
	pid_t parent = 0;
	if (is_stopped(pid, &parent))
		return true;
	if (parent <= 1 || is_stopped(parent, &(pid_t){ 0 })) {
		remember_pid(freeze, pid);
		kill(pid, SIGSTOP);
	}
	return false;
}

static bool freeze_all_by(struct freeze *freeze, int64_t deadline_us)
{
	for (; clock_now_us() < deadline_us; usleep(PASS_INTERVAL_US)) {
		cleanup_dir DIR *processes = opendir("/proc");
		bool all_frozen = processes != NULL;
		for (struct dirent *entry = processes ? readdir(processes) : NULL; entry;
		     entry = readdir(processes)) {
			pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
			if (pid > 1)
				all_frozen &= freeze->freezer_fd >= 0 ? move_to_freezer(freeze, pid)
								      : stop_by_signal(freeze, pid);
		}
		if (all_frozen)
			return true;
	}
	return false;
}

void freeze_until_released(struct guest *guest, const struct guest_request *request, struct frame_fds *fds)
{
	(void)request;
	int64_t start_us = clock_now_us();
	struct freeze freeze = { .freezer_fd = fds->count > 1 ? fds->fd[1] : -1 };
	if (!freeze_all_by(&freeze, deadline_after_ms(IN_ORDER_MS))) {
		freeze.stopped_all = kill(-1, SIGSTOP) == 0;
		freeze_all_by(&freeze, deadline_after_ms(GIVE_UP_MS - IN_ORDER_MS));
	}
	if (frame_send(fds->fd[0], "", 1, NULL) == 0)
		frame_receive(fds->fd[0], &(char){ 0 }, 1, NULL);

	while (freeze.freezer_fd < 0 && freeze.count > 0)
		kill(freeze.pids[--freeze.count], SIGCONT);
	if (freeze.stopped_all)
		kill(-1, SIGCONT);
	free(freeze.pids);
	runs_postpone(guest, clock_now_us() - start_us);
}
