#include "launcher/child.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "base/layout.h"
#include "base/protocol.h"
#include "launcher/ids/user_namespace.h"
#include "launcher/loopback.h"
#include "launcher/podman/podman_init.h"
#include "launcher/rootfs/mounts.h"
#include "walls/walls.h"

/* The slowest step, so it comes first, while the launcher makes the folder and perhaps the host root. */
static int unshare_network(struct error *error)
{
	if (unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
		return fail_errno(error, "create the sandbox's namespaces");
	if (sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)) < 0)
		return fail_errno(error, "set the host name");
	return loopback_raise(error);
}

/*
 * Waits for the box's folder, and enters a new mount namespace. Descriptors from the old namespace cannot be
 * mounted in the new one, but the working directory carries over, so the folder is passed that way.
 */
static int unshare_mounts(int control_fd, int *overlay_fd, struct error *error)
{
	cleanup_frame_fds struct frame_fds folder = { 0 };
	if (frame_receive(control_fd, &(char){ 0 }, 1, &folder) < 0 || fchdir(folder.fd[0]) < 0 ||
	    unshare(CLONE_NEWNS) < 0)
		return fail_errno(error, "create the sandbox's mount namespace");
	*overlay_fd = folder.count > 1 ? steal_fd(&folder.fd[1]) : -1;
	return 0;
}

/* Returns only on failure, with the number that @socket_fd has by then. */
static int exec_with_socket(char *const *argv, char *const *env, int socket_fd)
{
	int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (keep_only_fds((int[]){ null_fd, null_fd, null_fd, socket_fd }, PARENT_SOCKET_FD + 1) < 0)
		return socket_fd;
	execve(argv[0], argv, env);
	return PARENT_SOCKET_FD;
}

static int set_up_network_and_mounts(const struct launcher *launcher, const struct launched_box *box,
				     int control_fd, struct error *error)
{
	cleanup_fd int overlay_fd = -1;
	if (unshare_network(error) < 0 || loopback_send_egress_sockets(control_fd, error) < 0 ||
	    unshare_mounts(control_fd, &overlay_fd, error) < 0 ||
	    (overlay_fd < 0 && volumes_make_mount_points(&box->volumes, error) < 0) ||
	    mounts_add_for_box(launcher->config, &box->limits, &box->image, box->inherits_files, overlay_fd,
			       error) < 0)
		return -1;
	return volumes_attach(&box->volumes, error);
}

/* The user namespace comes last, so that no capability inside could alter the other namespaces. */
static int isolate(const struct launcher *launcher, const struct launched_box *box, int control_fd,
		   struct error *error)
{
	if (set_up_network_and_mounts(launcher, box, control_fd, error) < 0)
		return -1;
	cleanup_fd int proc_fd = mounts_open_writable_proc(error);
	if (proc_fd < 0 || mounts_pivot_root(error) < 0 ||
	    user_namespace_enter(&launcher->identity, &box->image, &box->limits, proc_fd, error) < 0)
		return -1;
	return walls_raise(error);
}

noreturn void child_become_guest(const struct launcher *launcher, const struct launched_box *box,
				 int control_fd)
{
	struct greeting greeting = { 0 };
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	if (isolate(launcher, box, control_fd, &greeting.error) == 0) {
		control_fd = exec_with_socket((char *[]){ SANDBOX_RUNTIME "/guest", NULL },
					      (char *[]){ NULL }, control_fd);
		error_set_errno(&greeting.error, "start the guest");
	}
	frame_send(control_fd, &greeting, sizeof(greeting), NULL);
	_exit(1);
}

noreturn void child_become_podman_init(const struct launcher *launcher, const struct launched_box *box,
				       int control_fd)
{
	struct greeting greeting = { 0 };
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	if (set_up_network_and_mounts(launcher, box, control_fd, &greeting.error) == 0) {
		/* With no exec to close them, the podman init would hold other boxes' leases and locks. */
		close_range(0, (unsigned)control_fd - 1, 0);
		close_range((unsigned)control_fd + 1, ~0U, 0);
		podman_init_main(launcher->config->podman, &launcher->identity, &box->image, &box->limits,
				 control_fd, &greeting.error);
	}
	frame_send(control_fd, &greeting, sizeof(greeting), NULL);
	_exit(1);
}

noreturn void child_become_warm_parent(const struct launcher *launcher, enum warm_flavour flavour,
				       int socket_fd)
{
	char *const argv[] = { (char *)launcher->config->python, SANDBOX_RUNTIME "/python/main.py", "warm",
			       flavour == WARM_DATA ? "data" : "bare", NULL };

	/* If any of this fails, runs start cold, and `sandlot doctor` says so. */
	struct error error;
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
	if (write_text_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000") == 0 &&
	    mounts_add_for_warm_parent(launcher->config, &error) == 0 && mounts_pivot_root(&error) == 0 &&
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SYS_ADMIN, 0, 0) == 0)
		exec_with_socket(argv, launcher->config->python_env, socket_fd);
	_exit(1);
}
