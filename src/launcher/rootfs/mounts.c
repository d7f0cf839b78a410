#include "launcher/rootfs/mounts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/layout.h"
#include "launcher/ids/identity.h"
#include "launcher/rootfs/host_root.h"
#include "launcher/rootfs/overlay.h"
#include "launcher/storage/folder.h"

enum {
	PLAIN_FILES = MS_NOSUID | MS_NODEV
};

/* Room for a script as large as a request may be, and what is compiled from it. */
#define CODE_OPTIONS "mode=0755,size=256m,nr_inodes=16k"

static int mount_new(const char *type, const char *target, unsigned long flags, const char *options,
		     struct error *error)
{
	char staged[128];
	snprintf(staged, sizeof(staged), STAGED_ROOT "%s", target);
	if (mount(type, staged, type, flags, options) < 0)
		return fail_errno(error, "mount %s", target);
	return 0;
}

static int mount_code_folder(unsigned cores, struct error *error)
{
	char list[32];
	size_t length = (size_t)snprintf(list, sizeof(list), "0-%u\n", cores - 1);
	if (mount_new("tmpfs", SANDBOX_CODE, PLAIN_FILES, CODE_OPTIONS, error) < 0)
		return -1;
	if (create_file_at(AT_FDCWD, STAGED_ROOT SANDBOX_CODE "/" CPU_LIST_NAME, 0444, list, length) < 0)
		return fail_errno(error, "list the processors");
	return 0;
}

static int bind_folder(const char *source, const char *target, struct error *error)
{
	char staged[128];
	snprintf(staged, sizeof(staged), STAGED_ROOT "%s", target);
	struct mount_attr limits = { .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV };
	cleanup_fd int tree_fd = open_tree(
		AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW);
	if (tree_fd < 0 || mount_setattr(tree_fd, "", AT_EMPTY_PATH, &limits, sizeof(limits)) < 0 ||
	    move_mount(tree_fd, "", AT_FDCWD, staged, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return fail_errno(error, "mount %s", target);
	return 0;
}

/*
 * A target may lie in a writable host folder, where another box can plant links. So each component is opened
 * from the one before, and a link is refused.
 */
static int open_mount_point(const char *target, bool is_folder)
{
	char steps[PATH_MAX];
	snprintf(steps, sizeof(steps), "%s", target + 1);
	int fd = open(STAGED_ROOT, O_PATH | O_CLOEXEC);
	for (char *rest = steps; fd >= 0 && rest;) {
		const char *step = strsep(&rest, "/");
		bool folder = rest || is_folder;
		cleanup_fd int parent_fd = fd;
		if (folder)
			mkdirat(parent_fd, step, 0755);
		else
			mknodat(parent_fd, step, S_IFREG | 0644, 0);
		fd = openat(parent_fd, step,
			    O_NOFOLLOW | O_CLOEXEC | (folder ? O_PATH | O_DIRECTORY : O_NONBLOCK));
	}
	return fd;
}

static int attach_host_mounts(const struct launcher_config *config, bool host_root_only, struct error *error)
{
	for (size_t i = 0; i < config->mount_count; i++) {
		if (host_root_only && !config->mounts[i].in_host_root)
			continue;
		char staged[64];
		struct stat status;
		snprintf(staged, sizeof(staged), STAGED_MOUNT_FORMAT, i);
		cleanup_fd int point_fd =
			stat(staged, &status) < 0
				? -1
				: open_mount_point(config->mounts[i].target, S_ISDIR(status.st_mode));
		if (point_fd < 0 || move_mount(AT_FDCWD, staged, point_fd, "", MOVE_MOUNT_T_EMPTY_PATH) < 0)
			return fail_errno(error, "mount %s at %s", config->mounts[i].source,
					  config->mounts[i].target);
	}
	return 0;
}

/* In a user namespace, the kernel refuses a new /proc that would keep access times unlike the host's. */
static unsigned long proc_time_flags(void)
{
	struct statvfs host;
	if (statvfs("/proc", &host) < 0)
		return 0;
	unsigned long flags = host.f_flag & ST_NODIRATIME ? MS_NODIRATIME : 0;
	if (host.f_flag & ST_NOATIME)
		return flags | MS_NOATIME;
	return host.f_flag & ST_RELATIME ? flags : flags | MS_STRICTATIME;
}

static int mount_proc(struct error *error)
{
	unsigned long flags = PLAIN_FILES | MS_NOEXEC | MS_RDONLY | proc_time_flags();
	if (mount("proc", STAGED_ROOT "/proc", "proc", flags, NULL) < 0)
		return fail_user_namespace(error, "mount /proc");
	/*
	 * Not hidepid: that would also hide warm and cold processes from each other, as Landlock sets them
	 * apart.
	 */
	if (mount(STAGED_ROOT "/dev/shm", STAGED_ROOT "/proc/1", NULL, MS_BIND, NULL) < 0)
		return fail_errno(error, "hide the guest");
	/* These show the keys of whoever started Sandlot, and the host's boot arguments. */
	static const char *const masked[] = { STAGED_ROOT "/proc/keys", STAGED_ROOT "/proc/cmdline" };
	for (size_t i = 0; i < LENGTH(masked); i++)
		if (mount(STAGED_ROOT "/dev/null", masked[i], NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
			return fail_errno(error, "mask %s", masked[i] + strlen(STAGED_ROOT));
	return 0;
}

/* A new boot id tells a program that the pids and locks in its files belong to processes that have gone. */
static int renew_boot_id(struct error *error)
{
	static const char own[] = STAGED_ROOT SANDBOX_CODE "/.boot_id";
	static const char shown[] = STAGED_ROOT "/proc/sys/kernel/random/boot_id";
	char id[64];
	ssize_t length = read_text_at(AT_FDCWD, STAGED_ROOT "/proc/sys/kernel/random/uuid", id, sizeof(id));
	if (length < 0 || create_file_at(AT_FDCWD, own, 0444, id, (size_t)length) < 0 ||
	    mount(own, shown, NULL, MS_BIND, NULL) < 0 ||
	    mount(NULL, shown, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | PLAIN_FILES, NULL) < 0)
		return fail_errno(error, "give the sandbox a boot id");
	return 0;
}

/*
 * Covers the host root with an OCI image's overlay, and mounts the box's own folders on that. The home
 * directory is the image's. The image and the box may have planted links anywhere.
 */
static int mount_overlay(const struct image_key *image, int overlay_fd, struct error *error)
{
	static const char *const kept_mounts[] = { "/dev",       "/proc", SANDBOX_RUNTIME,
						   SANDBOX_CODE, "/tmp",  SANDBOX_WORKSPACE };
	cleanup_fd int covered_fd = open(STAGED_ROOT, O_PATH | O_CLOEXEC);
	if (mount(ALL_WRITABLE_LIST, STAGED_ROOT SANDBOX_WRITABLE_LIST, NULL, MS_BIND, NULL) < 0 ||
	    mount(NULL, STAGED_ROOT SANDBOX_WRITABLE_LIST, NULL,
		  MS_BIND | MS_REMOUNT | MS_RDONLY | PLAIN_FILES, NULL) < 0 ||
	    move_mount(overlay_fd, "", AT_FDCWD, STAGED_ROOT, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return fail_errno(error, "mount the image");
	for (size_t i = 0; i < LENGTH(kept_mounts); i++) {
		if (image->has_own_tmp && strcmp(kept_mounts[i], "/tmp") == 0)
			continue;
		cleanup_fd int tree_fd = open_tree(covered_fd, kept_mounts[i] + 1,
						   OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
		cleanup_fd int point_fd = tree_fd < 0 ? -1 : open_mount_point(kept_mounts[i], true);
		if (point_fd < 0 || move_mount(tree_fd, "", point_fd, "",
					       MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
			return fail_errno(error, "mount %s in the image", kept_mounts[i]);
	}
	return 0;
}

int mounts_add_for_box(const struct launcher_config *config, const struct limits *limits,
		       const struct image_key *image, bool inherits_files, int overlay_fd,
		       struct error *error)
{
	char shm_options[64];
	snprintf(shm_options, sizeof(shm_options), "mode=1777,nr_inodes=16k,size=%" PRIu64,
		 limits->memory_bytes / 2);

	/* /proc comes first, while /dev/shm is still the empty read-only folder that hides the guest. */
	if ((!config->podman && mount_proc(error) < 0) ||
	    mount_new("tmpfs", "/dev/shm", PLAIN_FILES, shm_options, error) < 0 ||
	    mount_new("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "ptmxmode=0666,mode=0620,max=64", error) <
		    0 ||
	    mount_code_folder(limits_cores(limits), error) < 0)
		return -1;
	if (inherits_files && !config->podman && renew_boot_id(error) < 0)
		return -1;
	for (size_t i = 0; i < FOLDER_PART_COUNT; i++)
		if (bind_folder(folder_parts[i].name, folder_parts[i].target, error) < 0)
			return -1;
	if ((overlay_fd < 0 ? bind_folder("tmp", "/var/tmp", error)
			    : mount_overlay(image, overlay_fd, error)) < 0)
		return -1;
	return attach_host_mounts(config, false, error);
}

int mounts_add_for_warm_parent(const struct launcher_config *config, struct error *error)
{
	for (size_t i = 0; i < FOLDER_PART_COUNT; i++)
		if (mount_new("tmpfs", folder_parts[i].target, PLAIN_FILES, "mode=0755,size=64m", error) < 0)
			return -1;
	if (mount_code_folder(config->warm_cores, error) < 0)
		return -1;
	return attach_host_mounts(config, true, error);
}

/*
 * Each user namespace has its own files of the same names in /proc/sys/user. In a /proc that all boxes
 * shared, they would fall in one hash chain of the kernel's dentry cache, and every look-up would walk it.
 */
int mounts_open_writable_proc(struct error *error)
{
	if (mount("proc", "/proc", "proc", PLAIN_FILES | MS_NOEXEC | proc_time_flags(), NULL) < 0)
		return fail_user_namespace(error, "mount /proc");
	int fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? fail_errno(error, "open /proc") : fd;
}

int mounts_pivot_root(struct error *error)
{
	if (chdir(STAGED_ROOT) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
	    chdir("/") < 0)
		return fail_errno(error, "leave the host's root");
	return 0;
}
