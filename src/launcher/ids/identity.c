#include "launcher/ids/identity.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/fork.h"
#include "base/io.h"
#include "base/layout.h"

/* Above the ranges that shadow and systemd hand out. */
enum {
	UNASSIGNED_ID = 1879048704,
	NOBODY_ID = 65534
};

static bool id_is_mapped(const char *map_path, unsigned long id)
{
	char map[1024];
	if (read_text_at(AT_FDCWD, map_path, map, sizeof(map)) < 0)
		return false;
	for (char *next = map; next[strspn(next, " \n")];) {
		unsigned long first = strtoul(next, &next, 10);
		strtoul(next, &next, 10);
		unsigned long count = strtoul(next, &next, 10);
		if (id >= first && id - first < count)
			return true;
	}
	return false;
}

struct identity identity_choose(bool for_images)
{
	if (geteuid() != 0)
		return (struct identity){ .uid = geteuid(),
					  .gid = getegid(),
					  .range = for_images ? id_range_of_user() : (struct id_range){ 0 } };
	/* A container's root has only 65,536 ids. */
	if (!id_is_mapped("/proc/self/uid_map", UNASSIGNED_ID + ID_RANGE_SIZE))
		return (struct identity){ NOBODY_ID, NOBODY_ID, true };
	return (struct identity){
		UNASSIGNED_ID, UNASSIGNED_ID, true, { UNASSIGNED_ID + 1, UNASSIGNED_ID + 1 }
	};
}

static bool setting_is(const char *path, char value)
{
	char text[32];
	return read_text_at(AT_FDCWD, path, text, sizeof(text)) == 2 && text[0] == value;
}

int fail_user_namespace(struct error *error, const char *step)
{
	const char *reason = strerror(errno);
	const char *remedy =
		"In a container, start it with `--security-opt seccomp=unconfined --security-opt "
		"apparmor=unconfined --security-opt systempaths=unconfined`. Elsewhere, check `sysctl "
		"user.max_user_namespaces` and any seccomp filter or chroot around Sandlot.";
	if (setting_is("/proc/sys/user/max_user_namespaces", '0'))
		remedy = "Allow them with `sudo sysctl user.max_user_namespaces=15000`.";
	else if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", '0'))
		remedy = "Allow them with `sudo sysctl kernel.unprivileged_userns_clone=1`.";
	else if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", '1'))
		remedy =
			"AppArmor restricts them: load the profile that Sandlot installs as share/sandlot/apparmor, or run `sudo sysctl "
			"kernel.apparmor_restrict_unprivileged_userns=0`.";
	return fail(error, ERROR_UNAVAILABLE,
		    "user namespaces are blocked here (%s: %s), so no code was run. %s", step, reason,
		    remedy);
}

static int open_process(pid_t pid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d", pid);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int map_one_id(int process_fd, uid_t inner_uid, gid_t inner_gid, const struct identity *identity)
{
	if (write_text_at(process_fd, "setgroups", "deny") < 0 ||
	    write_text_at(process_fd, "uid_map", "%u %u 1", inner_uid, identity->uid) < 0)
		return -1;
	return write_text_at(process_fd, "gid_map", "%u %u 1", inner_gid, identity->gid);
}

static bool is_unwritten(int process_fd, const char *map_name)
{
	char text[128];
	return read_text_at(process_fd, map_name, text, sizeof(text)) == 0;
}

/* If newuidmap or newgidmap fails, that map gets the user's own id alone. */
static int map_user(const struct identity *identity, pid_t launcher, int process_fd)
{
	if (!identity->range.first_uid)
		return map_one_id(process_fd, identity->uid, identity->gid, identity);
	id_range_map(&identity->range, launcher);
	if (is_unwritten(process_fd, "uid_map") &&
	    write_text_at(process_fd, "uid_map", "%u %u 1", identity->uid, identity->uid) < 0)
		return -1;
	if (is_unwritten(process_fd, "gid_map") &&
	    (write_text_at(process_fd, "setgroups", "deny") < 0 ||
	     write_text_at(process_fd, "gid_map", "%u %u 1", identity->gid, identity->gid) < 0))
		return -1;
	return 0;
}

int identity_map_launcher(const struct identity *identity, pid_t launcher, struct error *error)
{
	cleanup_fd int process_fd = open_process(launcher);
	if (!identity->started_by_root) {
		if (map_user(identity, launcher, process_fd) < 0)
			return fail_user_namespace(error, "map the user's id");
		return 0;
	}
	/*
	 * Root's id is mapped so that the launcher's capabilities reach root's cgroups and state directory.
	 */
	unsigned count = identity->range.first_uid ? 1 + ID_RANGE_SIZE : 1;
	if (write_text_at(process_fd, "uid_map", "0 0 1\n%u %u %u", identity->uid, identity->uid, count) <
		    0 ||
	    write_text_at(process_fd, "gid_map", "0 0 1\n%u %u %u", identity->gid, identity->gid, count) < 0)
		return fail_user_namespace(error, "map an id other than root's");
	return 0;
}

int identity_assume(struct identity *identity, struct error *error)
{
	if (!identity->started_by_root && identity->range.first_uid &&
	    !(id_is_mapped("/proc/self/uid_map", identity->range.first_uid) &&
	      id_is_mapped("/proc/self/gid_map", identity->range.first_gid)))
		identity->range = (struct id_range){ 0 };
	if (identity->started_by_root && (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 || setgroups(0, NULL) < 0 ||
					  setresgid(identity->gid, identity->gid, identity->gid) < 0 ||
					  setresuid(identity->uid, identity->uid, identity->uid) < 0))
		return fail_user_namespace(error, "leave root's id");

	/* Leaving root emptied the effective set. A warm parent needs the inheritable bit to enter boxes. */
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	syscall(SYS_capget, &header, sets);
	for (size_t i = 0; i < LENGTH(sets); i++)
		sets[i].effective = sets[i].permitted;
	sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].inheritable = CAP_TO_MASK(CAP_SYS_ADMIN);
	if (syscall(SYS_capset, &header, sets) < 0)
		return fail_user_namespace(error, "keep capabilities");
	return 0;
}

int identity_map_sandbox(const struct identity *identity, uid_t uid, gid_t gid, int proc_fd,
			 struct error *error)
{
	cleanup_fd int process_fd = openat(proc_fd, "self", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (map_one_id(process_fd, uid, gid, identity) < 0)
		return fail_user_namespace(error, "map the sandbox's id");
	return 0;
}

/* An id-mapped mount takes its map from a user namespace, and only a process can make one. */
static int open_owner_map(const struct identity *identity, const struct stat *owner)
{
	pid_t holder = fork_into(CLONE_NEWUSER, NULL);
	if (holder < 0)
		return -1;
	if (holder == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
		pause();
		_exit(0);
	}
	cleanup_fd int process_fd = open_process(holder);
	int namespace_fd = -1;
	if (map_one_id(process_fd, owner->st_uid, owner->st_gid, identity) == 0)
		namespace_fd = openat(process_fd, "ns/user", O_RDONLY | O_CLOEXEC);
	kill(holder, SIGKILL);
	waitpid(holder, NULL, 0);
	return namespace_fd;
}

static int map_owner(const struct identity *identity, int tree_fd)
{
	struct stat owner;
	cleanup_fd int namespace_fd = fstat(tree_fd, &owner) < 0 ? -1 : open_owner_map(identity, &owner);
	if (namespace_fd < 0)
		return -1;
	struct mount_attr map = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)namespace_fd };
	return mount_setattr(tree_fd, "", AT_EMPTY_PATH, &map, sizeof(map));
}

int identity_clone_mount(const struct identity *identity, const struct host_mount *mount, struct error *error)
{
	cleanup_fd int tree_fd =
		open_tree(AT_FDCWD, mount->source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
	struct mount_attr limits = {
		.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (mount->writable ? 0 : MOUNT_ATTR_RDONLY),
		.propagation = MS_PRIVATE,
	};
	if (tree_fd < 0 ||
	    mount_setattr(tree_fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &limits, sizeof(limits)) < 0)
		return fail_errno(error, "mount %s", mount->source);

	/* Without the map, a read-only folder still shows what anyone may read. */
	if (identity->started_by_root && map_owner(identity, tree_fd) < 0 && mount->writable)
		return fail(
			error, ERROR_INVALID,
			"root cannot share %s for writing: its filesystem has no id-mapped mounts (%s). Use a folder "
			"on ext4, XFS or Btrfs, or run Sandlot as the folder's owner.",
			mount->source, strerror(errno));
	return steal_fd(&tree_fd);
}
