#include "launcher/rootfs/overlay.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/state_dir.h"

int overlay_check_key(int images_home_fd, const struct identity *identity, const struct image_key *key,
		      struct error *error)
{
	if (!key->id[0])
		return 0;
	if (images_home_fd < 0)
		return fail(error, ERROR_INVALID, "the launcher has no such image");
	if (key->many_ids && !identity->range.first_uid)
		return fail(
			error, ERROR_UNAVAILABLE,
			"the image's files belong to subordinate ids, which can no longer be mapped: check "
			"/etc/subuid, /etc/subgid and the uidmap package");
	return 0;
}

/* IMAGE_PIN_NAME is written first, so that no upper layer is ever laid over another image. */
static int make_upper(const struct identity *identity, const struct image_key *key, int folder_fd)
{
	if (faccessat(folder_fd, IMAGE_ROOT_NAME, F_OK, AT_EACCESS) == 0)
		return 0;
	uid_t uid = key->many_ids && key->uid ? identity->range.first_uid : identity->uid;
	gid_t gid = key->many_ids && key->gid ? identity->range.first_gid : identity->gid;
	if (create_file_at(folder_fd, IMAGE_PIN_NAME, 0644, key->id, strlen(key->id)) < 0 ||
	    mkdirat(folder_fd, IMAGE_ROOT_NAME, 0755) < 0 ||
	    fchownat(folder_fd, IMAGE_ROOT_NAME, uid, gid, 0) < 0)
		return -1;
	return fchmodat(folder_fd, "tmp", 01777, 0);
}

static int set_layer(int context_fd, const char *option, int folder_fd, const char *name)
{
	char path[160];
	snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", folder_fd, name);
	return fsconfig(context_fd, FSCONFIG_SET_STRING, option, path, 0);
}

int overlay_open(int images_home_fd, const struct identity *identity, const struct image_key *key,
		 int folder_fd, int work_fd, struct error *error)
{
	if (make_upper(identity, key, folder_fd) < 0 ||
	    (access(ALL_WRITABLE_LIST, F_OK) < 0 &&
	     create_file_at(AT_FDCWD, ALL_WRITABLE_LIST, 0644, "/", 2) < 0))
		return fail_errno(error, "make the sandbox's layer over its image");

	char lower[128];
	snprintf(lower, sizeof(lower), IMAGES_FOLDER "/%s/" IMAGE_ROOT_NAME, key->id);
	cleanup_fd int context_fd = fsopen("overlay", FSOPEN_CLOEXEC);
	int mount_fd = -1;
	/* Unless it is volatile, unmounting it would sync the host's whole filesystem. */
	if (context_fd >= 0 && set_layer(context_fd, "lowerdir", images_home_fd, lower) == 0 &&
	    set_layer(context_fd, "upperdir", folder_fd, IMAGE_ROOT_NAME) == 0 &&
	    set_layer(context_fd, "workdir", work_fd, "") == 0 &&
	    fsconfig(context_fd, FSCONFIG_SET_STRING, "index", "off", 0) == 0 &&
	    fsconfig(context_fd, FSCONFIG_SET_FLAG, "userxattr", NULL, 0) == 0 &&
	    fsconfig(context_fd, FSCONFIG_SET_FLAG, "volatile", NULL, 0) == 0 &&
	    fsconfig(context_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		mount_fd = fsmount(context_fd, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
	if (mount_fd < 0)
		return fail(
			error, ERROR_UNAVAILABLE,
			"mount the image as an overlay: %s. The state directory must be on a local filesystem "
			"such as ext4, XFS or Btrfs; in a container, on a volume",
			strerror(errno));
	return mount_fd;
}
