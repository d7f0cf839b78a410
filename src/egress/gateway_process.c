#include "egress/gateway_process.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/frame.h"
#include "egress/gateway_protocol.h"
#include "launcher/protocol/config.h"

static bool is_writable_source(const char *real_path, const GArray *mounts)
{
	for (unsigned i = 0; i < mounts->len; i++) {
		const struct host_mount *mount = &g_array_index(mounts, struct host_mount, i);
		size_t length = strlen(mount->source);
		if (mount->writable && strncmp(real_path, mount->source, length) == 0 &&
		    (!real_path[length] || real_path[length] == '/'))
			return true;
	}
	return false;
}

/*
 * Whether sandboxes can write to @path or to any folder on the way to it. In such a folder they could plant a
 * symbolic link that sends the path anywhere.
 */
static bool is_exposed(const char *path, const GArray *mounts)
{
	g_autofree char *prefix = g_strdup(path);
	for (char *end = prefix + strlen(prefix); end && end > prefix; end = strrchr(prefix, '/')) {
		*end = '\0';
		cleanup_free char *real_path = realpath(prefix, NULL);
		if (real_path && is_writable_source(real_path, mounts))
			return true;
	}
	return false;
}

/*
 * Drops the exposed paths from a list such as PATH. The usual one is an active virtual environment in the
 * workspace.
 */
static char *without_exposed_paths(const char *list, const GArray *mounts)
{
	g_auto(GStrv) items = g_strsplit(list, ":", -1);
	g_autoptr(GPtrArray) kept = g_ptr_array_new();
	for (char **item = items; *item; item++)
		if (!is_exposed(strchrnul(*item, '/'), mounts))
			g_ptr_array_add(kept, *item);
	g_ptr_array_add(kept, NULL);
	return g_strjoinv(":", (char **)kept->pdata);
}

static bool home_is_exposed(const GArray *mounts)
{
	static const char *const read_by_tools[] = { ".config/pip", ".local/lib", ".netrc", ".npmrc",
						     ".pip" };
	/* A static program cannot look up the account's home, so without HOME it assumes the worst. */
	const char *home = getenv("HOME");
	if (!home || home[0] != '/')
		return true;
	for (size_t i = 0; i < LENGTH(read_by_tools); i++) {
		g_autofree char *path = g_build_filename(home, read_by_tools[i], NULL);
		if (is_exposed(path, mounts))
			return true;
	}
	return false;
}

static char **safe_environment(const GArray *mounts)
{
	g_auto(GStrv) names = g_listenv();
	char **env = g_new0(char *, 1);
	for (char **name = names; *name; name++) {
		const char *value = g_getenv(*name) ?: "";
		g_autofree char *kept = without_exposed_paths(value, mounts);
		if (*kept || !*value)
			env = g_environ_setenv(env, *name, kept, TRUE);
	}
	/* HOME is replaced, not unset: the tools would then find the same folder in the account database. */
	return home_is_exposed(mounts) ? g_environ_setenv(env, "HOME", "/dev/null", TRUE) : env;
}

char *http_program_path(void)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *folder = self ? g_path_get_dirname(self) : NULL;
	return folder ? g_build_filename(folder, GATEWAY_PROGRAM, NULL) : NULL;
}

void gateway_process_init(struct gateway_process *process, const GArray *mounts)
{
	*process = (struct gateway_process){ .fd = -1 };
	bool any_writable = false;
	for (unsigned i = 0; i < mounts->len; i++)
		any_writable |= g_array_index(mounts, struct host_mount, i).writable;
	if (!any_writable)
		return;

	process->env = safe_environment(mounts);
	g_autofree char *path = http_program_path();
	if (path && is_exposed(path, mounts)) {
		gateway_process_start(process, &(struct error){ 0 });
		process->exposed = true;
	}
}

static void kill_gateway(struct gateway_process *process)
{
	close_fd(&process->fd);
	if (process->pid > 0) {
		/*
		 * The gateway leads a process group, which includes any pip, npm or apt that it is still
		 * running.
		 */
		kill(-process->pid, SIGKILL);
		waitpid(process->pid, NULL, 0);
	}
	process->pid = 0;
}

void gateway_process_clear(struct gateway_process *process)
{
	kill_gateway(process);
	g_clear_pointer(&process->env, g_strfreev);
}

int gateway_process_start(struct gateway_process *process, struct error *error)
{
	kill_gateway(process);
	if (process->exposed)
		return fail(error, ERROR_UNAVAILABLE,
			    GATEWAY_PROGRAM
			    " is not running, and lies in a folder that sandboxes can write to");
	cleanup_pair int pair[2] = { -1, -1 };
	g_autofree char *path = http_program_path();
	if (!path || frame_pair(pair) < 0)
		return fail_errno(error, "start the gateway");

	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, pair[1], STDIN_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	/* Neither the loader nor the host's tools may look in the current folder. */
	posix_spawn_file_actions_addchdir_np(&actions, "/");
	int number = posix_spawn(&process->pid, path, &actions, &attributes,
				 (char *[]){ path, GATEWAY_ARGUMENT, NULL }, process->env ?: environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	if (number)
		return fail(error, ERROR_UNAVAILABLE, "start %s: %s", path, g_strerror(number));
	process->fd = steal_fd(&pair[0]);
	return 0;
}
