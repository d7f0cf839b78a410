/*
 * Holding every process still. Given a frozen cgroup, the guest moves them into it. Otherwise it stops them
 * by signal, parents first, and continues them children first: a shell that saw its job stop would take the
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
	SETTLE_MS = 4000, /* and after this, whatever is busy in the kernel is left to stop when it leaves */
	PASS_INTERVAL_US = 500,
};

struct hold {
	int freezer_fd; /* its cgroup.procs; or -1 */
	pid_t *pids;    /* in the order taken */
	size_t count;
	bool stopped_all;
};

static bool take(struct hold *hold, pid_t pid)
{
	for (size_t i = 0; i < hold->count; i++)
		if (hold->pids[i] == pid)
			return false;
	pid_t *pids = reallocarray(hold->pids, hold->count + 1, sizeof(pid));
	if (!pids)
		return false;
	hold->pids = pids;
	hold->pids[hold->count++] = pid;
	return true;
}

/* Whether none of its threads can run, which is also so of one that has gone. */
static bool is_still(pid_t pid, pid_t *parent)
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

/* These two return whether it was held already. */
static bool freeze(struct hold *hold, pid_t pid)
{
	char number[16];
	size_t length = (size_t)snprintf(number, sizeof(number), "%d", pid);
	if (!take(hold, pid))
		return true;
	if (write(hold->freezer_fd, number, length) < 0 && errno != ESRCH) {
		hold->freezer_fd = -1;
		hold->count = 0;
	}
	return false;
}

static bool stop(struct hold *hold, pid_t pid)
{
	pid_t parent = 0;
	if (is_still(pid, &parent))
		return true;
	if (parent <= 1 || is_still(parent, &(pid_t){ 0 })) {
		take(hold, pid);
		kill(pid, SIGSTOP);
	}
	return false;
}

static bool hold_by(struct hold *hold, int64_t deadline_us)
{
	for (; clock_now_us() < deadline_us; usleep(PASS_INTERVAL_US)) {
		cleanup_dir DIR *processes = opendir("/proc");
		bool all_held = processes != NULL;
		for (struct dirent *entry = processes ? readdir(processes) : NULL; entry;
		     entry = readdir(processes)) {
			pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
			if (pid > 1)
				all_held &= hold->freezer_fd >= 0 ? freeze(hold, pid) : stop(hold, pid);
		}
		if (all_held)
			return true;
	}
	return false;
}

void hold_everything(struct guest *guest, const struct guest_request *request, struct frame_fds *fds)
{
	(void)request;
	int64_t start_us = clock_now_us();
	struct hold hold = { .freezer_fd = fds->count > 1 ? fds->fd[1] : -1 };
	if (!hold_by(&hold, deadline_after_ms(IN_ORDER_MS))) {
		hold.stopped_all = kill(-1, SIGSTOP) == 0;
		hold_by(&hold, deadline_after_ms(SETTLE_MS - IN_ORDER_MS));
	}
	if (frame_send(fds->fd[0], "", 1, NULL) == 0)
		frame_receive(fds->fd[0], &(char){ 0 }, 1, NULL);

	while (hold.freezer_fd < 0 && hold.count > 0)
		kill(hold.pids[--hold.count], SIGCONT);
	if (hold.stopped_all)
		kill(-1, SIGCONT);
	free(hold.pids);
	runs_postpone(guest, clock_now_us() - start_us);
}
