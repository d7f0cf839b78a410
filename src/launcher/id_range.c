#include "launcher/id_range.h"

#include <fcntl.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/io.h"

enum {
	NAME_SIZE = 256
};

/* A static program has no name service. Whatever the variable says, newuidmap checks the range. */
static void find_user_name(char name[NAME_SIZE])
{
	snprintf(name, NAME_SIZE, "%s", getenv("USER") ?: "");
	FILE *file = fopen("/etc/passwd", "re");
	if (!file)
		return;
	const struct passwd *account;
	while ((account = fgetpwent(file)) && account->pw_uid != geteuid())
		continue;
	if (account)
		snprintf(name, NAME_SIZE, "%s", account->pw_name);
	fclose(file);
}

static unsigned find_first_id(const char *path, const char *name)
{
	FILE *file = fopen(path, "re");
	if (!file)
		return 0;
	char number[16];
	snprintf(number, sizeof(number), "%u", geteuid());
	unsigned found = 0;
	for (char line[NAME_SIZE + 32]; !found && fgets(line, sizeof(line), file);) {
		char *rest = line;
		const char *owner = strsep(&rest, ":");
		if (!rest || (strcmp(owner, name) != 0 && strcmp(owner, number) != 0))
			continue;
		unsigned long first = strtoul(rest, &rest, 10);
		if (rest[0] == ':' && strtoul(rest + 1, NULL, 10) >= ID_RANGE_SIZE)
			found = (unsigned)first;
	}
	fclose(file);
	return found;
}

struct id_range id_range_of_user(void)
{
	char name[NAME_SIZE];
	find_user_name(name);
	struct id_range range = { find_first_id("/etc/subuid", name), find_first_id("/etc/subgid", name) };
	return range.first_uid && range.first_gid ? range : (struct id_range){ 0 };
}

static pid_t start_mapper(char *program, pid_t pid, unsigned own, unsigned first)
{
	char words[4][16];
	const unsigned numbers[] = { (unsigned)pid, own, first, ID_RANGE_SIZE };
	for (size_t i = 0; i < LENGTH(numbers); i++)
		snprintf(words[i], sizeof(words[i]), "%u", numbers[i]);
	char *const argv[] = {
		program, words[0], words[1], words[1], "1", words[2], words[2], words[3], NULL
	};
	pid_t mapper;
	return posix_spawn(&mapper, program, NULL, NULL, argv, (char *[]){ NULL }) == 0 ? mapper : -1;
}

void id_range_map(const struct id_range *range, pid_t pid)
{
	const pid_t mappers[] = { start_mapper("/usr/bin/newuidmap", pid, geteuid(), range->first_uid),
				  start_mapper("/usr/bin/newgidmap", pid, getegid(), range->first_gid) };
	for (size_t i = 0; i < LENGTH(mappers); i++)
		if (mappers[i] > 0)
			TEMP_FAILURE_RETRY(waitpid(mappers[i], NULL, 0));
}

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

struct errand {
	const struct id_map *uids, *gids;
	int process_fd;
	int go_fd;
	int number; /* an errno, or 0 once both are written */
};

static int write_maps(void *user)
{
	struct errand *errand = user;
	if (read(errand->go_fd, &(char){ 0 }, 1) != 1)
		return 1;
	bool failed = write_text_at(errand->process_fd, "uid_map", "%s", errand->uids->text) < 0 ||
		      write_text_at(errand->process_fd, "gid_map", "%s", errand->gids->text) < 0;
	errand->number = failed ? errno : 0;
	return 0;
}

/* More than one id can be mapped only from outside. The helper that stays there shares our memory, for speed.
 */
int id_range_enter(const struct id_map *uids, const struct id_map *gids, int proc_fd)
{
	static _Alignas(16) char stack[64 << 10];
	cleanup_fd int process_fd = openat(proc_fd, "self", O_PATH | O_DIRECTORY | O_CLOEXEC);
	cleanup_pair int go[2] = { -1, -1 };
	if (process_fd < 0 || pipe2(go, O_CLOEXEC) < 0)
		return -1;
	struct errand errand = { uids, gids, process_fd, go[0], ECHILD };
	pid_t helper = clone(write_maps, stack + sizeof(stack), CLONE_VM | CLONE_FILES, &errand);
	if (helper < 0)
		return -1;
	if (unshare(CLONE_NEWUSER) < 0 || write(go[1], "", 1) < 0) {
		errand.number = errno;
		close_fd(&go[1]);
	}
	TEMP_FAILURE_RETRY(waitpid(helper, NULL, __WALL));
	errno = errand.number;
	return errand.number ? -1 : 0;
}
