#include "images/import/rootless.h"

#include <fcntl.h>
#include <glib.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/fork.h"
#include "base/io.h"
#include "images/import/worker.h"
#include "launcher/podman/podman.h"

#define STORE_FOLDER "store"

static int attach_mount(int tree_fd, const char *target)
{
	struct stat status;
	if (fstat(tree_fd, &status) < 0 ||
	    (S_ISDIR(status.st_mode) ? mkdir(target, 0755) : mknod(target, S_IFREG, 0)) < 0)
		return -1;
	return move_mount(tree_fd, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH);
}

static int make_folder(const char *name, const struct id_range *range)
{
	return mkdir(name, 0755) < 0 ? -1 : chown(name, range->first_uid, range->first_gid);
}

/* The state directory may lie beneath STAGE, so all is opened before that is covered. */
static int mount_build_files(const char *context, const char *containerfile, const struct id_range *range,
			     struct error *error)
{
	if (make_folder(STORE_FOLDER, range) < 0 || make_folder(SOURCE_FOLDER, range) < 0 ||
	    unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return fail_errno(error, "make room for the build");
	const unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC;
	cleanup_fd int context_fd = open_tree(AT_FDCWD, context, flags);
	cleanup_fd int file_fd = open_tree(AT_FDCWD, containerfile, flags);
	cleanup_fd int store_fd = open_tree(AT_FDCWD, STORE_FOLDER, flags);
	cleanup_fd int source_fd = open_tree(AT_FDCWD, SOURCE_FOLDER, flags);
	if (mount("tmpfs", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777,size=64m") < 0 ||
	    attach_mount(context_fd, ROOTLESS_CONTEXT) < 0 ||
	    attach_mount(file_fd, ROOTLESS_CONTAINERFILE) < 0 || attach_mount(store_fd, ROOTLESS_STORE) < 0 ||
	    attach_mount(source_fd, ROOTLESS_SOURCE) < 0 || chdir("/") < 0)
		return fail_errno(error, "mount the build's files");
	/*
	 * Podman unpacks archives in /var/tmp whatever TMPDIR says, and only the staging folder's size is
	 * limited.
	 */
	cleanup_free char *unpacked = realpath("/var/tmp", NULL);
	if (unpacked && !g_str_equal(unpacked, STAGE) &&
	    mount(ROOTLESS_STORE, unpacked, NULL, MS_BIND, NULL) < 0)
		return fail_errno(error, "cover /var/tmp for the build");
	return 0;
}

static char **environment_for(const struct id_range *range)
{
	/* The last three are as `podman unshare` sets them. */
	char **env =
		g_strdupv((char *[]){ "HOME=" PODMAN_HOME, "XDG_RUNTIME_DIR=" PODMAN_HOME,
				      "TMPDIR=" ROOTLESS_STORE, "_CONTAINERS_USERNS_CONFIGURED=done", NULL });
	g_autofree char *uid = g_strdup_printf("%u", range->first_uid);
	g_autofree char *gid = g_strdup_printf("%u", range->first_gid);
	env = g_environ_setenv(env, "_CONTAINERS_ROOTLESS_UID", uid, TRUE);
	env = g_environ_setenv(env, "_CONTAINERS_ROOTLESS_GID", gid, TRUE);
	static const char *const kept[] = { "PATH",       "http_proxy",  "https_proxy", "no_proxy",
					    "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY" };
	for (size_t i = 0; i < LENGTH(kept); i++)
		if (getenv(kept[i]))
			env = g_environ_setenv(env, kept[i], getenv(kept[i]), TRUE);
	return env;
}

static int exec_podman(char **command, const struct id_range *range, struct error *error)
{
	if (setgroups(0, NULL) < 0 || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
		return fail_errno(error, "leave root's id");
	/* Podman is first in its PID namespace, so the steps end with it. */
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	if (podman_prepare(error) < 0 || podman_write_settings(false, error) < 0)
		return -1;
	g_auto(GStrv) env = environment_for(range);
	execve(command[0], command, env);
	return fail_errno(error, "execute %s", command[0]);
}

static int map_range(pid_t pid, const char *map, unsigned first)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, map);
	return write_text_at(AT_FDCWD, path, "0 %u %d", first, ID_RANGE_SIZE);
}

int rootless_run(const char *context, const char *containerfile, char **command, struct error *error)
{
	const struct id_range range = identity_choose(false).range;
	if (!range.first_uid)
		return fail(
			error, ERROR_UNAVAILABLE,
			"there are no spare ids here for a build's steps to run as; build elsewhere, and import the result");
	umask(022);
	if (mount_build_files(context, containerfile, &range, error) < 0)
		return -1;
	cleanup_pair int go[2] = { -1, -1 };
	pid_t pid =
		pipe2(go, O_CLOEXEC) < 0 ? -1 : fork_into(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID, NULL);
	if (pid < 0)
		return fail_user_namespace(error, "create the build's");
	if (pid == 0) {
		close_fd(&go[1]);
		if (read(go[0], &(char){ 0 }, 1) == 1 && exec_podman(command, &range, error) < 0)
			fprintf(stderr, "%s\n", error->message);
		_exit(1);
	}
	if (map_range(pid, "uid_map", range.first_uid) < 0 || map_range(pid, "gid_map", range.first_gid) < 0)
		return fail_user_namespace(error, "map the build's ids");
	int status = 0;
	if (write(go[1], "", 1) < 0 || waitpid(pid, &status, 0) < 0)
		return fail_errno(error, "follow the build");
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
