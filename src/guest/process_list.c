#include "guest/process_list.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "base/clock.h"
#include "base/io.h"

/* The ordinary signals that can be blocked, as /proc shows them. */
#define BLOCKABLE (0x7fffffffULL & ~(1ULL << (SIGKILL - 1) | 1ULL << (SIGSTOP - 1)))

static char status[PROCESS_STATUS_SIZE];

/* /proc counts in ticks, which miss a thread that works in short bursts. */
static uint64_t cpu_us_of(pid_t pid)
{
	clockid_t clock;
	struct timespec used;
	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
		return 0;
	return (uint64_t)(used.tv_sec * 1000000 + used.tv_nsec / 1000);
}

/* Returns false for a process that has ended. */
static bool describe_process(DIR *processes, const char *pid, struct listed_process *entry)
{
	char path[NAME_MAX + 16];
	snprintf(path, sizeof(path), "%s/status", pid);
	if (read_text_at(dirfd(processes), path, status, sizeof(status)) < 0)
		return false;
	const char *blocked = strstr(status, "\nSigBlk:");
	entry->pid = (int32_t)keyed_number(status, "Pid:");
	entry->cpu_us = (uint32_t)cpu_us_of(entry->pid);
	entry->session = getsid(entry->pid);
	/*
	 * gVisor shows no signal masks. There a standby is known as an orphan that leads a group, but no
	 * session.
	 */
	entry->blocks_all_signals =
		blocked ? (strtoull(strchr(blocked, ':') + 1, NULL, 16) & BLOCKABLE) == BLOCKABLE
			: keyed_number(status, "PPid:") == 1 && getpgid(entry->pid) == entry->pid &&
				  entry->session != entry->pid;
	/* A process whose first thread has ended shows as a zombie while the others run on. */
	return !strstr(status, "\nState:\tZ") || keyed_number(status, "Threads:") > 1;
}

void process_list_send(struct guest *guest, const struct guest_request *request, struct frame_fds *fds)
{
	(void)guest;
	(void)request;
	struct process_list list = { 0 };
	cleanup_dir DIR *processes = opendir("/proc");
	for (struct dirent *entry = processes ? readdir(processes) : NULL;
	     entry && list.count < PROCESS_LIST_MAX; entry = readdir(processes))
		if (strtol(entry->d_name, NULL, 10) > 1)
			list.count += describe_process(processes, entry->d_name, &list.processes[list.count]);
	frame_send(fds->fd[0], &list, sizeof(list), NULL);
}

/*
 * The CPU time of the children that a process has waited for: the 14th and 15th fields after its name in
 * @stat.
 */
static uint64_t reaped_cpu_us(const char *stat)
{
	const char *field = strrchr(stat, ')');
	for (int i = 0; field && i < 14; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return 0;
	char *next;
	uint64_t ticks = strtoull(field, &next, 10);
	return (ticks + strtoull(next, NULL, 10)) * 1000000 / (uint64_t)sysconf(_SC_CLK_TCK);
}

static void add_process(DIR *processes, pid_t pid, struct box_usage *usage)
{
	char path[32];
	char text[4096];
	snprintf(path, sizeof(path), "%d/stat", pid);
	if (read_text_at(dirfd(processes), path, text, sizeof(text)) < 0)
		return;
	usage->processes++;
	usage->cpu_us += cpu_us_of(pid) + reaped_cpu_us(text);
	snprintf(path, sizeof(path), "%d/status", pid);
	if (read_text_at(dirfd(processes), path, status, sizeof(status)) > 0)
		usage->memory_bytes += (keyed_number(status, "RssAnon:") + keyed_number(status, "RssShmem:"))
				       << 10;
}

void process_list_send_usage(struct guest *guest, const struct guest_request *request, struct frame_fds *fds)
{
	(void)guest;
	(void)request;
	struct rusage ended = { 0 };
	getrusage(RUSAGE_CHILDREN, &ended);
	struct box_usage usage = { .cpu_us = (uint64_t)((ended.ru_utime.tv_sec + ended.ru_stime.tv_sec) *
								1000000 +
							ended.ru_utime.tv_usec + ended.ru_stime.tv_usec) };
	cleanup_dir DIR *processes = opendir("/proc");
	for (struct dirent *entry = processes ? readdir(processes) : NULL; entry;
	     entry = readdir(processes)) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		if (pid > 1)
			add_process(processes, pid, &usage);
	}
	frame_send(fds->fd[0], &usage, sizeof(usage), NULL);
}

static bool any_other_runs(void)
{
	cleanup_dir DIR *processes = opendir("/proc");
	for (struct dirent *entry = processes ? readdir(processes) : NULL; entry;
	     entry = readdir(processes)) {
		char path[NAME_MAX + 16];
		snprintf(path, sizeof(path), "%s/status", entry->d_name);
		if (strtol(entry->d_name, NULL, 10) > 1 &&
		    read_text_at(dirfd(processes), path, status, sizeof(status)) > 0 &&
		    !strstr(status, "\nState:\tZ"))
			return true;
	}
	return false;
}

void kill_all_processes(void)
{
	kill(-1, SIGKILL);
	int64_t deadline_us = deadline_after_ms(1000);
	while (any_other_runs() && clock_now_us() < deadline_us)
		nanosleep(&(struct timespec){ .tv_nsec = 1000000 }, NULL);
}
