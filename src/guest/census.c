#include "guest/census.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/io.h"

/* The ordinary signals that can be blocked, as /proc shows them. */
#define BLOCKABLE (0x7fffffffULL & ~(1ULL << (SIGKILL - 1) | 1ULL << (SIGSTOP - 1)))

/* /proc counts in ticks, which miss a thread that works in short bursts. */
static uint32_t cpu_us_of(pid_t pid)
{
	clockid_t clock;
	struct timespec used;
	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
		return 0;
	return (uint32_t)(used.tv_sec * 1000000 + used.tv_nsec / 1000);
}

/* False for a process that has ended. */
static bool describe(DIR *processes, const char *pid, struct census_entry *entry)
{
	char path[NAME_MAX + 16];
	char status[4096];
	snprintf(path, sizeof(path), "%s/status", pid);
	if (read_text_at(dirfd(processes), path, status, sizeof(status)) < 0)
		return false;
	const char *blocked = strstr(status, "\nSigBlk:");
	entry->pid = (int32_t)keyed_number(status, "Pid:");
	entry->cpu_us = cpu_us_of(entry->pid);
	entry->session = getsid(entry->pid);
	/* gVisor shows no signal masks. There a standby is known as an orphan that leads a group, but no
	 * session. */
	entry->blocks_all_signals =
		blocked ? (strtoull(strchr(blocked, ':') + 1, NULL, 16) & BLOCKABLE) == BLOCKABLE
			: keyed_number(status, "PPid:") == 1 && getpgid(entry->pid) == entry->pid &&
				  entry->session != entry->pid;
	/* A process whose first thread has ended shows as a zombie while the others run on. */
	return !strstr(status, "\nState:\tZ") || keyed_number(status, "Threads:") > 1;
}

void census_send(struct guest *guest, const struct guest_request *request, struct frame_fds *fds)
{
	(void)guest;
	(void)request;
	struct census census = { 0 };
	cleanup_dir DIR *processes = opendir("/proc");
	for (struct dirent *entry = processes ? readdir(processes) : NULL;
	     entry && census.count < CENSUS_MAX_PROCESSES; entry = readdir(processes))
		if (strtol(entry->d_name, NULL, 10) > 1)
			census.count += describe(processes, entry->d_name, &census.processes[census.count]);
	frame_send(fds->fd[0], &census, sizeof(census), NULL);
}
