#include "launcher/inspect.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"

/* The working directory of the guest, or of the podman init, is the box's root. */
int open_in_box(const struct launched_box *box, const char *path)
{
	char full[96];
	snprintf(full, sizeof(full), "/proc/%d/cwd%s", box->guest_pid, path);
	cleanup_fd int fd = open(full, O_DIRECTORY | O_CLOEXEC);
	/*
	 * The kernel reaps the launcher's children at once, so a dead guest's pid may be another process's by
	 * now.
	 */
	bool is_alive = poll(&(struct pollfd){ .fd = box->guest_pidfd, .events = POLLIN }, 1, 0) == 0;
	return is_alive ? steal_fd(&fd) : -1;
}

int open_next_process(DIR *dir)
{
	for (struct dirent *entry = dir ? readdir(dir) : NULL; entry; entry = readdir(dir)) {
		int fd = strtol(entry->d_name, NULL, 10) > 1
				 ? openat(dirfd(dir), entry->d_name, O_DIRECTORY | O_CLOEXEC)
				 : -1;
		if (fd >= 0)
			return fd;
	}
	return -1;
}

const char *read_process_file(int process_fd, const char *name, const char *key)
{
	static char text[PROCESS_STATUS_SIZE];
	return read_text_at(process_fd, name, text, sizeof(text)) > 0 && strstr(text, key) ? text : NULL;
}

bool signal_is_pending(const char *status, int signal)
{
	static const char key[] = "\nShdPnd:";
	const char *line = strstr(status, key);
	return line && strtoull(line + strlen(key), NULL, 16) >> (signal - 1) & 1;
}
