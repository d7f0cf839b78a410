#include "base/id_map.h"

#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/io.h"

struct id_map id_range_format(unsigned user, unsigned outer_user, unsigned outer_first)
{
	struct id_map map;
	int length = snprintf(map.text, sizeof(map.text), "%u %u 1\n", user, outer_user);
	if (user > 0)
		length += snprintf(map.text + length, sizeof(map.text) - (size_t)length, "0 %u %u\n",
				   outer_first, user < ID_RANGE_SIZE ? user : ID_RANGE_SIZE);
	if (user < ID_RANGE_SIZE - 1)
		snprintf(map.text + length, sizeof(map.text) - (size_t)length, "%u %u %u\n", user + 1,
			 outer_first + user + 1, ID_RANGE_SIZE - user - 1);
	return map;
}

struct map_writer {
	const struct id_map *uids, *gids;
	int process_fd;
	int go_fd;
	int number; /* an errno, or 0 once both are written */
};

static int write_maps(void *user)
{
	struct map_writer *writer = user;
	if (read(writer->go_fd, &(char){ 0 }, 1) != 1)
		return 1;
	bool failed = write_text_at(writer->process_fd, "uid_map", "%s", writer->uids->text) < 0 ||
		      write_text_at(writer->process_fd, "gid_map", "%s", writer->gids->text) < 0;
	writer->number = failed ? errno : 0;
	return 0;
}

/*
 * Only a process outside the new namespace can map more than one id, so a helper stays outside to write the
 * maps. It shares our memory, for speed.
 */
int id_range_enter(const struct id_map *uids, const struct id_map *gids, int proc_fd)
{
	static _Alignas(16) char stack[64 << 10];
	cleanup_fd int process_fd = openat(proc_fd, "self", O_PATH | O_DIRECTORY | O_CLOEXEC);
	cleanup_pair int go[2] = { -1, -1 };
	if (process_fd < 0 || pipe2(go, O_CLOEXEC) < 0)
		return -1;
	struct map_writer writer = { uids, gids, process_fd, go[0], ECHILD };
	pid_t helper = clone(write_maps, stack + sizeof(stack), CLONE_VM | CLONE_FILES, &writer);
	if (helper < 0)
		return -1;
	if (unshare(CLONE_NEWUSER) < 0 || write(go[1], "", 1) < 0) {
		writer.number = errno;
		close_fd(&go[1]);
	}
	TEMP_FAILURE_RETRY(waitpid(helper, NULL, __WALL));
	errno = writer.number;
	return writer.number ? -1 : 0;
}
