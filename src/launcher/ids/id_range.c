#include "launcher/ids/id_range.h"

#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"

enum {
	NAME_SIZE = 256
};

/*
 * A static program has no name service, so this reads /etc/passwd, or else $USER. A false name does no harm,
 * since newuidmap checks the range.
 */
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
