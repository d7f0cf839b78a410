#include "launcher/setup.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* The client's stdout and stderr matter most: its caller may be waiting to see them closed. */
static void close_inherited_fds(const struct launcher *launcher)
{
	int kept[2 + MAX_HIERARCHIES + MAX_HOST_MOUNTS] = { launcher->socket_fd, launcher->state_fd };
	size_t count = 2;
	for (int i = 0; i < launcher->cgroups.hierarchy_count; i++)
		kept[count++] = launcher->cgroups.parent_fds[i];
	for (size_t i = 0; i < launcher->config->mount_count; i++)
		kept[count++] = launcher->tree_fds[i];

	int highest = 0;
	for (size_t i = 0; i < count; i++)
		highest = kept[i] > highest ? kept[i] : highest;
	close_range((unsigned)highest + 1, ~0U, 0);
	for (int fd = 0; fd < highest; fd++) {
		size_t i = 0;
		while (i < count && kept[i] != fd)
			i++;
		if (i == count)
			close(fd);
	}
}

/* Whatever is set here, sandboxed programs inherit. */
static void reset_process_state(void)
{
	setsid();
	umask(022);
	prctl(PR_SET_NAME, "sandlot-launch", 0, 0, 0);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	/* Children are reaped automatically. Unlike SIG_IGN, this setting does not outlast exec. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL, .sa_flags = SA_NOCLDWAIT }, NULL);

	/* The launcher ends only when its client does, after cleaning up. */
	sigset_t blocked;
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGTERM);
	sigaddset(&blocked, SIGHUP);
	sigaddset(&blocked, SIGINT);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

static int enter_mount_namespace(struct launcher *launcher, struct error *error)
{
	/* The working directory is carried into the new namespace, though its path may be closed to us. */
	const char *images_home = launcher->config->images_home;
	if (fchdir(launcher->state_fd) < 0 || unshare(CLONE_NEWNS) < 0)
		return fail_user_namespace(error, "create a mount namespace");
	if (images_home)
		launcher->images_home_fd =
			open(strcmp(images_home, launcher->config->state_dir) ? images_home : ".",
			     O_PATH | O_DIRECTORY | O_CLOEXEC);
	close_fd(&launcher->state_fd);
	launcher->state_fd = open(".", O_PATH | O_DIRECTORY | O_CLOEXEC);
	launcher->low_fd = launcher->state_fd < 0 ? -1 : fcntl(launcher->state_fd, F_DUPFD_CLOEXEC, 3);
	return launcher->low_fd < 0 ? fail_errno(error, "open the state directory") : 0;
}

int launcher_set_up(struct launcher *launcher, struct error *error)
{
	close_inherited_fds(launcher);
	launcher->images_home_fd = -1;
	reset_process_state();
	if (frame_receive(launcher->socket_fd, &(char){ 0 }, 1, NULL) < 0)
		_exit(1);
	if (cgroups_lock(&launcher->cgroups, error) < 0 || enter_mount_namespace(launcher, error) < 0 ||
	    identity_assume(&launcher->identity, error) < 0)
		return -1;

	const struct launcher_config *config = launcher->config;
	for (size_t i = 0; i < config->mount_count; i++) {
		if (launcher->tree_fds[i] < 0)
			launcher->tree_fds[i] =
				identity_clone_mount(&launcher->identity, &config->mounts[i], error);
		if (launcher->tree_fds[i] < 0)
			return -1;
	}
	return 0;
}
