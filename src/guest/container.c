#include "guest/container.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/mount.h>

#include "base/id_map.h"
#include "base/io.h"
#include "base/protocol.h"
#include "walls/walls.h"

enum {
	READ_ONLY_FLAGS = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC
};

static int move_control_socket(struct error *error)
{
	int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (keep_only_fds((int[]){ null_fd, null_fd, null_fd, STDIN_FILENO }, PARENT_SOCKET_FD + 1) < 0)
		return fail_errno(error, "take the guest's socket");
	return 0;
}

/*
 * Maps the sandbox's user to the container's root, since an OCI runtime insists that a container has a root.
 */
static int become_user(const struct containment *containment, struct error *error)
{
	if (unshare(CLONE_NEWUSER) < 0 ||
	    write_text_at(AT_FDCWD, "/proc/self/uid_map", "%u 0 1", containment->uid) < 0 ||
	    write_text_at(AT_FDCWD, "/proc/self/gid_map", "%u 0 1", containment->gid) < 0)
		return fail_errno(error, "become the sandbox's user in the container");
	return 0;
}

static int become_user_with_many_ids(const struct containment *containment, struct error *error)
{
	struct id_map uids = id_range_format(containment->uid, 0, 1);
	struct id_map gids = id_range_format(containment->gid, 0, 1);
	cleanup_fd int proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (walls_share_budgets(&containment->limits, error) < 0)
		return -1;
	if (id_range_enter(&uids, &gids, proc_fd) < 0 ||
	    setgroups(containment->groups.count, containment->groups.ids) < 0)
		return fail_errno(error, "map the image's ids in the container");
	return 0;
}

static int hide_self(struct error *error)
{
	if (unshare(CLONE_NEWNS) < 0 ||
	    mount("tmpfs", "/proc/1", "tmpfs", READ_ONLY_FLAGS, "mode=0755") < 0 ||
	    mount(NULL, "/proc", NULL, MS_REMOUNT | MS_BIND | READ_ONLY_FLAGS, NULL) < 0)
		return fail_errno(error, "hide the guest");
	return 0;
}

int container_enter(struct error *error)
{
	struct containment containment;
	if (move_control_socket(error) < 0)
		return -1;
	if (frame_receive(PARENT_SOCKET_FD, &containment, sizeof(containment), NULL) < 0)
		return fail_errno(error, "learn what container this is");
	if (containment.in_gvisor)
		walls_adapt_to_gvisor();
	if ((containment.many_ids ? become_user_with_many_ids : become_user)(&containment, error) < 0)
		return -1;
	/* gVisor lets only its first user namespace mount. */
	if (!containment.in_gvisor && hide_self(error) < 0)
		return -1;
	return walls_raise(error);
}
