#include "guest/census.h"

#include <stdio.h>
#include <string.h>

#include "base/io.h"

static bool is_alive(DIR *processes, const char *pid)
{
	char path[NAME_MAX + 16];
	char status[1024];
	snprintf(path, sizeof(path), "%s/status", pid);
	if (read_text_at(dirfd(processes), path, status, sizeof(status)) < 0)
		return false;
	return !strstr(status, "\nState:\tZ");
}

void census_send(struct guest *guest, const struct guest_request *request, struct frame_fds *fds)
{
	(void)guest;
	(void)request;
	struct census census = { 0 };
	cleanup_dir DIR *processes = opendir("/proc");
	for (struct dirent *entry = processes ? readdir(processes) : NULL;
	     entry && census.count < CENSUS_MAX_PROCESSES; entry = readdir(processes)) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		if (pid > 1 && is_alive(processes, entry->d_name))
			census.processes[census.count++].pid = pid;
	}
	frame_send(fds->fd[0], &census, sizeof(census), NULL);
}
