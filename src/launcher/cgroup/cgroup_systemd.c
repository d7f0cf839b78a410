#include "launcher/cgroup/cgroup_systemd.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/io.h"

/* Every unit of a user's own manager lies beneath user@UID.service. */
#define USER_MANAGER "/user@"

static bool systemd_is_running(void)
{
	return access("/run/systemd/system", F_OK) == 0;
}

/* Returns the path of our version 2 group, stored in @lines; empty if it is unknown. */
static char *read_own_path(char lines[static PATH_MAX])
{
	char *line = read_text_at(AT_FDCWD, "/proc/self/cgroup", lines, PATH_MAX) < 0 ? NULL
										      : strstr(lines, "0::/");
	if (!line)
		return "";
	line[strcspn(line, "\n")] = '\0';
	return line + strlen("0::");
}

static char *own_manager(void)
{
	return geteuid() == 0 ? "--system" : "--user";
}

/* Whether the program succeeds, with output that begins with @expected. */
static bool prints_on_success(char *const *argv, const char *expected)
{
	cleanup_pair int output[2] = { -1, -1 };
	if (pipe2(output, O_CLOEXEC | O_NONBLOCK) < 0)
		return false;
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	pid_t pid;
	int status = 1;
	if (posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ) == 0)
		waitpid(pid, &status, 0);
	posix_spawn_file_actions_destroy(&actions);

	char text[16] = "";
	return status == 0 && read(output[0], text, sizeof(text) - 1) > 0 &&
	       strncmp(text, expected, strlen(expected)) == 0;
}

bool systemd_allows_subgroups(void)
{
	char lines[PATH_MAX];
	char *path = read_own_path(lines);
	char *unit = strrchr(path, '/');
	const char *type = unit ? strrchr(unit, '.') : NULL;
	if (!systemd_is_running() || !type || (strcmp(type, ".service") != 0 && strcmp(type, ".scope") != 0))
		return true;
	/* The system's manager gives an ordinary user write access only by delegating. */
	if (geteuid() != 0 && !strstr(path, USER_MANAGER))
		return true;

	/*
	 * Older versions do not mark a delegated group, so the manager is asked. It escapes some names with
	 * "_".
	 */
	unit += unit[1] == '_' ? 2 : 1;
	return prints_on_success(
		(char *[]){ "systemctl", own_manager(), "show", "--property=Delegate", "--", unit, NULL },
		"Delegate=yes");
}

/*
 * A service that moved to a scope would slip from its own unit's control. But a desktop runs terminals as the
 * user's services, and what is started from one is no part of it.
 */
static bool is_service(const char *path, bool alone)
{
	const char *user_manager = strstr(path, USER_MANAGER);
	if (!user_manager)
		return strstr(path, ".service");
	const char *user_units = strchr(user_manager + 1, '/');
	return alone && user_units && strstr(user_units, ".service");
}

bool systemd_move_to_scope(bool alone)
{
	char lines[PATH_MAX];
	if (!systemd_is_running() || is_service(read_own_path(lines), alone))
		return false;

	char unit[64];
	char pid[16];
	snprintf(unit, sizeof(unit), "run-sandlot-%d.scope", getpid());
	snprintf(pid, sizeof(pid), "%d", getpid());
	/* clang-format off */
	char *const call[] = {
		"busctl", own_manager(), "--timeout=2", "call", "org.freedesktop.systemd1",
		"/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", "StartTransientUnit",
		"ssa(sv)a(sa(sv))", unit, "fail",
		"3", "PIDs", "au", "1", pid, "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed",
		"0", NULL,
	};
	/* clang-format on */
	if (!prints_on_success(call, "o "))
		return false;

	/* The call returns a job's object path once the move is queued. */
	for (int waited_ms = 0; waited_ms < 2000; waited_ms++) {
		if (strstr(read_own_path(lines), unit))
			return true;
		usleep(1000);
	}
	return false;
}
