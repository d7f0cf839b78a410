#include "launcher/podman/podman.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/layout.h"
#include "launcher/ids/user_namespace.h"
#include "launcher/rootfs/host_root.h"

enum {
	MAX_WORDS = 64
};

/* A command line or an environment. The process is about to exec, so nothing is freed. */
struct words {
	char *list[MAX_WORDS + 1];
	size_t count;
	bool incomplete;
};

printf_like(2) static void add_word(struct words *words, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	if (words->count < MAX_WORDS && vasprintf(&words->list[words->count], format, arguments) >= 0)
		words->count++;
	else
		words->incomplete = true;
	va_end(arguments);
}

static void add_words(struct words *words, const char *const *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_word(words, "%s", list[i]);
}

static const char *const podman_options[] = {
	"--root=" PODMAN_HOME "/storage", "--runroot=" PODMAN_HOME "/run",
	"--tmpdir=" PODMAN_HOME "/tmp",   "--log-level=error",
	"--storage-driver=vfs",           "--cgroup-manager=cgroupfs",
	"--events-backend=none",          "--default-mounts-file=/dev/null",
};

static const char *const gvisor_options[] = {
	"--runtime-flag=ignore-cgroups",
	/* This "host" is the box's own network namespace. */
	"--runtime-flag=network=host",
	/* Host folders and volumes change under it, and snapshots read what it writes. */
	"--runtime-flag=file-access=shared",
};

/*
 * Podman follows links in the source of a --volume, on the host. So each source is a file that we made, or a
 * mount that the launcher made without following any link: never just a path in an image.
 */
static const char *const run_options[] = {
	"run",
	"--detach",
	"--pidfile=" PODMAN_PID_FILE,
	/* With these the guest's standard input is our own, a socket that can carry descriptors. */
	"--interactive",
	"--log-driver=passthrough",
	/* Podman is already in the box's network namespace, and the launcher sets the limits. */
	"--network=host",
	"--pids-limit=0",
	"--hostname=" SANDBOX_HOSTNAME,
	"--cap-drop=all",
	"--security-opt=no-new-privileges",
	"--security-opt=label=disable",
	"--security-opt=mask=/proc/cmdline",
	/* The root is complete. Podman's own /sys would be the host's. */
	"--no-hosts",
	"--dns=none",
	"--passwd=false",
	"--unsetenv-all",
	"--systemd=false",
	"--volume=" PODMAN_HOME "/sys:/sys:ro",
	/* An empty folder. Since 4.4 Podman mounts cgroups there, unless something else is mounted. */
	"--volume=" PODMAN_HOME "/sys/fs/cgroup:/sys/fs/cgroup:ro",
	"--volume=" PODMAN_HOME "/hostname:/etc/hostname:ro",
	"--volume=" PODMAN_HOME "/mark:" CONTAINER_MARK ":ro",
	"--volume=" STAGED_ROOT "/dev/shm:/dev/shm",
};

/*
 * The system's containers.conf names the runtime and the security profiles, and so is read. But its defaults
 * for every container would add host folders and devices, or move the guest from PID 1, and no flag empties a
 * list. Podman reads this, as its user's own, after that one, and ignores keys that it does not know.
 */
static const char own_settings[] = "[engine]\n"
				   "remote = false\n"
				   "[containers]\n"
				   "volumes = []\n"
				   "mounts = []\n"
				   "devices = []\n"
				   "default_ulimits = []\n"
				   "init = false\n"
				   "privileged = false\n"
				   "read_only = false\n"
				   "userns = \"host\"\n"
				   "pidns = \"private\"\n"
				   "ipcns = \"private\"\n"
				   "utsns = \"private\"\n"
				   "cgroupns = \"private\"\n"
				   "tz = \"\"\n"
				   "umask = \"0022\"\n";

static void compose_command(struct words *words, const struct podman_config *podman, bool many_ids)
{
	add_word(words, "%s", podman->program);
	add_words(words, podman_options, LENGTH(podman_options));
	if (podman->runtime)
		add_word(words, "--runtime=%s", podman->runtime);
	if (podman->is_gvisor)
		add_words(words, gvisor_options, LENGTH(gvisor_options));
	add_words(words, run_options, LENGTH(run_options));
	/* The guest needs these to map its ids, and then drops them. */
	add_word(words, "--cap-add=setfcap%s", many_ids ? ",setuid,setgid" : "");
	/* gVisor has devices of its own, and would have a /tmp. */
	add_word(words, podman->is_gvisor ? "--volume=" STAGED_ROOT "/tmp:/tmp"
					  : "--volume=" STAGED_ROOT "/dev:/dev:ro");
	add_word(words, "--rootfs");
	add_word(words, STAGED_ROOT);
	add_word(words, SANDBOX_RUNTIME "/guest");
	add_word(words, GUEST_IN_CONTAINER);
}

static void compose_environment(struct words *words, const struct identity *identity)
{
	const char *path = getenv("PATH");
	add_word(words, "PATH=%s", path ? path : "/usr/local/bin:/usr/bin:/usr/sbin");
	add_word(words, "HOME=" PODMAN_HOME);
	add_word(words, "TMPDIR=" PODMAN_HOME);
	add_word(words, "XDG_RUNTIME_DIR=" PODMAN_HOME);
	/* As `podman unshare` sets them: Podman is rootless, and has its user namespace already. */
	add_word(words, "_CONTAINERS_USERNS_CONFIGURED=done");
	add_word(words, "_CONTAINERS_ROOTLESS_UID=%u", identity->uid);
	add_word(words, "_CONTAINERS_ROOTLESS_GID=%u", identity->gid);
}

static int make_volumes(struct error *error)
{
	static const char processors[] = PODMAN_HOME "/sys/devices/system/cpu/online";
	static const char hostname[] = SANDBOX_HOSTNAME "\n";
	if (make_parents_at(AT_FDCWD, processors, 0755) < 0 ||
	    symlink(SANDBOX_CODE "/" CPU_LIST_NAME, processors) < 0 ||
	    mkdir(PODMAN_HOME "/sys/fs", 0755) < 0 || mkdir(PODMAN_HOME "/sys/fs/cgroup", 0755) < 0 ||
	    create_file_at(AT_FDCWD, PODMAN_HOME "/hostname", 0644, hostname, strlen(hostname)) < 0 ||
	    create_file_at(AT_FDCWD, PODMAN_HOME "/mark", 0644, "", 0) < 0)
		return fail_errno(error, "make the container's volumes");
	return 0;
}

int podman_prepare(struct error *error)
{
	/* Every host then looks alike to Podman: cgroup v2, and none of it to be touched. */
	if (unshare(CLONE_NEWCGROUP) < 0 || mount("none", "/sys/fs/cgroup", "cgroup2", MS_RDONLY, NULL) < 0)
		return fail_errno(error, "hide the host's cgroups from Podman");
	if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
		return fail_user_namespace(error, "mount /proc");
	/* Podman's locks are in /dev/shm. */
	if ((mkdir(PODMAN_HOME, 0700) < 0 && errno != EEXIST) ||
	    mount("tmpfs", PODMAN_HOME, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0700,size=64m") < 0 ||
	    mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=0700,size=64m") < 0)
		return fail_errno(error, "make room for Podman's records");
	return make_volumes(error);
}

int podman_write_settings(bool decline_keyring, struct error *error)
{
	static const char path[] = PODMAN_HOME "/.config/containers/containers.conf";
	char text[sizeof(own_settings) + 32];
	snprintf(text, sizeof(text), "%s%s", own_settings, decline_keyring ? "keyring = false\n" : "");
	if (make_parents_at(AT_FDCWD, path, 0755) < 0 ||
	    create_file_at(AT_FDCWD, path, 0644, text, strlen(text)) < 0)
		return fail_errno(error, "write Podman's settings");
	return 0;
}

/* Enters a user namespace whose root is the box's id on the host, as rootless Podman would. */
static int enter_rootless_namespaces(const struct identity *identity, bool many_ids, struct error *error)
{
	cleanup_fd int proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (user_namespace_enter_for_podman(identity, many_ids, proc_fd, error) < 0)
		return -1;
	return unshare(CLONE_NEWNS) < 0 ? fail_errno(error, "create Podman's mount namespace") : 0;
}

static int exec_podman(const struct podman_config *podman, const struct identity *identity, bool many_ids,
		       struct error *error)
{
	static struct words command;
	static struct words environment;
	compose_command(&command, podman, many_ids);
	compose_environment(&environment, identity);
	if (command.incomplete || environment.incomplete)
		return fail(error, ERROR_INTERNAL, "there is no room for Podman's command");
	/*
	 * The kernel allows a user 200 keys, and the guest's filter refuses every call on one. gVisor makes
	 * no keyring, and does not know the flag that declines it.
	 */
	bool decline_keyring = !podman->is_gvisor;
	if (enter_rootless_namespaces(identity, many_ids, error) < 0 ||
	    podman_write_settings(decline_keyring, error) < 0)
		return -1;
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	execve(command.list[0], command.list, environment.list);
	return fail_errno(error, "execute %s", command.list[0]);
}

noreturn void podman_run(const struct podman_config *podman, const struct identity *identity, bool many_ids,
			 int control_fd, int log_fd)
{
	struct error error;
	int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (chdir("/") == 0 && keep_only_fds((int[]){ control_fd, null_fd, log_fd }, 3) == 0) {
		exec_podman(podman, identity, many_ids, &error);
		dprintf(STDERR_FILENO, "%s\n", error.message);
	}
	_exit(1);
}
