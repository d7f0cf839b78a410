#include "guest/contained.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>

#include "base/io.h"
#include "base/layout.h"
#include "base/protocol.h"
#include "walls/walls.h"

enum {
	SEALED = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC
};

static int take_socket(struct error *error)
{
	int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (keep_only_fds((int[]){ null_fd, null_fd, null_fd, STDIN_FILENO }, PARENT_SOCKET_FD + 1) < 0)
		return fail_errno(error, "take the guest's socket");
	return 0;
}

/* The container has one id, which a runtime insists on calling root. */
static int become_user(struct error *error)
{
	if (unshare(CLONE_NEWUSER) < 0 ||
	    write_text_at(AT_FDCWD, "/proc/self/uid_map", "%d 0 1", SANDBOX_UID) < 0 ||
	    write_text_at(AT_FDCWD, "/proc/self/gid_map", "%d 0 1", SANDBOX_UID) < 0)
		return fail_errno(error, "become the sandbox's user in the container");
	return 0;
}

static int hide_self(struct error *error)
{
	if (unshare(CLONE_NEWNS) < 0 || mount("tmpfs", "/proc/1", "tmpfs", SEALED, "mode=0755") < 0 ||
	    mount(NULL, "/proc", NULL, MS_REMOUNT | MS_BIND | SEALED, NULL) < 0)
		return fail_errno(error, "hide the guest");
	return 0;
}

int contained_enter(const char *kind, struct error *error)
{
	bool is_gvisor = strcmp(kind, GUEST_IN_GVISOR) == 0;
	if (is_gvisor)
		walls_adapt_to_gvisor();
	/* gVisor lets only its first user namespace mount. */
	if (take_socket(error) < 0 || become_user(error) < 0 || (!is_gvisor && hide_self(error) < 0))
		return -1;
	return walls_raise(error);
}
