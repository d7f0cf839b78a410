#include "launcher/enclose.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <net/if.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/protocol.h"
#include "launcher/folder.h"
#include "launcher/image.h"
#include "launcher/keeper.h"
#include "launcher/overlay.h"
#include "walls/walls.h"

enum {
	PLAIN_FILES = MS_NOSUID | MS_NODEV
};

/* Room for a script as large as a request may be, and what is compiled from it. */
#define CODE_OPTIONS "mode=0755,size=256m,nr_inodes=16k"

static int mount_new(const char *type, const char *target, unsigned long flags, const char *options,
		     struct error *error)
{
	char place[128];
	snprintf(place, sizeof(place), IMAGE_ROOT "%s", target);
	if (mount(type, place, type, flags, options) < 0)
		return fail_errno(error, "mount %s", target);
	return 0;
}

static int mount_code_folder(unsigned cores, struct error *error)
{
	char list[32];
	size_t length = (size_t)snprintf(list, sizeof(list), "0-%u\n", cores - 1);
	if (mount_new("tmpfs", SANDBOX_CODE, PLAIN_FILES, CODE_OPTIONS, error) < 0)
		return -1;
	if (create_file_at(AT_FDCWD, IMAGE_ROOT SANDBOX_CODE "/" CPU_LIST_NAME, 0444, list, length) < 0)
		return fail_errno(error, "list the processors");
	return 0;
}

static int attach(const char *source, const char *target, struct error *error)
{
	char place[128];
	snprintf(place, sizeof(place), IMAGE_ROOT "%s", target);
	struct mount_attr limits = { .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV };
	cleanup_fd int tree_fd = open_tree(
		AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW);
	if (tree_fd < 0 || mount_setattr(tree_fd, "", AT_EMPTY_PATH, &limits, sizeof(limits)) < 0 ||
	    move_mount(tree_fd, "", AT_FDCWD, place, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return fail_errno(error, "mount %s", target);
	return 0;
}

/*
 * A target may lie in a writable host folder, where another sandbox can plant links. So each step is opened
 * from the last, and a link is refused.
 */
static int open_mount_point(const char *target, bool is_folder)
{
	char steps[PATH_MAX];
	snprintf(steps, sizeof(steps), "%s", target + 1);
	int fd = open(IMAGE_ROOT, O_PATH | O_CLOEXEC);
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

static int attach_host_mounts(const struct launcher_config *config, bool image_only, struct error *error)
{
	for (size_t i = 0; i < config->mount_count; i++) {
		if (image_only && !config->mounts[i].in_image)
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

static int mount_proc(struct error *error)
{
	if (mount("proc", IMAGE_ROOT "/proc", "proc", PLAIN_FILES | MS_NOEXEC | MS_RDONLY, NULL) < 0)
		return fail_user_namespace(error, "mount /proc");
	/*
	 * Not hidepid: that would also hide warm and cold processes from each other, as Landlock sets them
	 * apart.
	 */
	if (mount(IMAGE_ROOT "/dev/shm", IMAGE_ROOT "/proc/1", NULL, MS_BIND, NULL) < 0)
		return fail_errno(error, "hide the guest");
	/* The keys of whoever started Sandlot, and the host's boot arguments. */
	static const char *const masked[] = { IMAGE_ROOT "/proc/keys", IMAGE_ROOT "/proc/cmdline" };
	for (size_t i = 0; i < LENGTH(masked); i++)
		if (mount(IMAGE_ROOT "/dev/null", masked[i], NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
			return fail_errno(error, "mask %s", masked[i] + strlen(IMAGE_ROOT));
	return 0;
}

/* By this a program knows that the pids and locks in its files are those of processes that have gone. */
static int renew_boot_id(struct error *error)
{
	static const char own[] = IMAGE_ROOT SANDBOX_CODE "/.boot_id";
	static const char shown[] = IMAGE_ROOT "/proc/sys/kernel/random/boot_id";
	char id[64];
	ssize_t length = read_text_at(AT_FDCWD, IMAGE_ROOT "/proc/sys/kernel/random/uuid", id, sizeof(id));
	if (length < 0 || create_file_at(AT_FDCWD, own, 0444, id, (size_t)length) < 0 ||
	    mount(own, shown, NULL, MS_BIND, NULL) < 0 ||
	    mount(NULL, shown, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | PLAIN_FILES, NULL) < 0)
		return fail_errno(error, "give the sandbox a boot id");
	return 0;
}

/*
 * Covers the host image with an OCI image, and carries over what is the sandbox's own. Its home directory is
 * the image's. The image and the sandbox may have planted links anywhere.
 */
static int lay_overlay(int overlay_fd, struct error *error)
{
	static const char *const places[] = { "/dev",       "/proc", SANDBOX_RUNTIME,
					      SANDBOX_CODE, "/tmp",  SANDBOX_WORKSPACE };
	cleanup_fd int covered_fd = open(IMAGE_ROOT, O_PATH | O_CLOEXEC);
	if (mount(ALL_WRITABLE_LIST, IMAGE_ROOT SANDBOX_WRITABLE_LIST, NULL, MS_BIND, NULL) < 0 ||
	    mount(NULL, IMAGE_ROOT SANDBOX_WRITABLE_LIST, NULL,
		  MS_BIND | MS_REMOUNT | MS_RDONLY | PLAIN_FILES, NULL) < 0 ||
	    move_mount(overlay_fd, "", AT_FDCWD, IMAGE_ROOT, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return fail_errno(error, "mount the image");
	for (size_t i = 0; i < LENGTH(places); i++) {
		cleanup_fd int tree_fd = open_tree(covered_fd, places[i] + 1,
						   OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
		cleanup_fd int point_fd = tree_fd < 0 ? -1 : open_mount_point(places[i], true);
		if (point_fd < 0 || move_mount(tree_fd, "", point_fd, "",
					       MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
			return fail_errno(error, "mount %s in the image", places[i]);
	}
	return 0;
}

/* The working directory is the sandbox's folder. */
static int mount_own_places(const struct launcher *launcher, const struct cell *cell, int overlay_fd,
			    struct error *error)
{
	char shm_options[64];
	snprintf(shm_options, sizeof(shm_options), "mode=1777,nr_inodes=16k,size=%" PRIu64,
		 cell->limits.memory_bytes / 2);

	/* /proc comes first, while /dev/shm is still the empty read-only folder that hides the guest. */
	if ((!launcher->config->podman && mount_proc(error) < 0) ||
	    mount_new("tmpfs", "/dev/shm", PLAIN_FILES, shm_options, error) < 0 ||
	    mount_new("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "ptmxmode=0666,mode=0620,max=64", error) <
		    0 ||
	    mount_code_folder(limits_cores(&cell->limits), error) < 0)
		return -1;
	if (cell->inherits_files && !launcher->config->podman && renew_boot_id(error) < 0)
		return -1;
	for (size_t i = 0; i < FOLDER_PART_COUNT; i++)
		if (attach(folder_parts[i].name, folder_parts[i].target, error) < 0)
			return -1;
	if ((overlay_fd < 0 ? attach("tmp", "/var/tmp", error) : lay_overlay(overlay_fd, error)) < 0)
		return -1;
	return attach_host_mounts(launcher->config, false, error);
}

static int leave_host_root(struct error *error)
{
	if (chdir(IMAGE_ROOT) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
	    chdir("/") < 0)
		return fail_errno(error, "leave the host's root");
	return 0;
}

static int raise_loopback(struct error *error)
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	cleanup_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
		return fail_errno(error, "bring up the loopback interface");
	return 0;
}

static int bind_loopback(int type, const char *address, uint16_t port)
{
	struct sockaddr_in place = { AF_INET, htons(port), { inet_addr(address) } };
	cleanup_fd int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	return fd < 0 || bind(fd, (struct sockaddr *)&place, sizeof(place)) < 0 ? -1 : steal_fd(&fd);
}

/* A greeting of our own, ahead of the guest's. */
static int send_outlets(int control_fd, struct error *error)
{
	cleanup_fd int proxy_fd = bind_loopback(SOCK_STREAM, "127.0.0.1", SANDBOX_PROXY_PORT);
	cleanup_fd int resolver_fd = bind_loopback(SOCK_DGRAM, SANDBOX_RESOLVER, 53);
	struct frame_fds fds = { OUTLET_COUNT,
				 { [OUTLET_PROXY] = proxy_fd, [OUTLET_RESOLVER] = resolver_fd } };
	if (proxy_fd < 0 || resolver_fd < 0 || listen(proxy_fd, SOMAXCONN) < 0 ||
	    frame_send(control_fd, &(struct greeting){ .pid = 1 }, sizeof(struct greeting), &fds) < 0)
		return fail_errno(error, "listen on the sandbox's loopback");
	return 0;
}

static int set_budgets(int proc_fd, int user_namespaces, struct error *error)
{
	const struct {
		const char *path;
		int value;
	} budgets[] = {
		{ "sys/user/max_user_namespaces", user_namespaces },
		/* The host counts these per user, so one sandbox could otherwise take them from the rest. */
		{ "sys/user/max_inotify_instances", 24 },
		{ "sys/user/max_inotify_watches", 32768 },
		/* If the host itself runs short of memory, sandboxes go first. */
		{ "self/oom_score_adj", 1000 },
	};
	for (size_t i = 0; i < LENGTH(budgets); i++)
		if (write_text_at(proc_fd, budgets[i].path, "%d", budgets[i].value) < 0)
			return fail_errno(error, "set /proc/%s", budgets[i].path);
	return 0;
}

/* The slowest step, so it comes first, while the launcher makes the folder and perhaps the image. */
static int take_network_namespaces(struct error *error)
{
	if (unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
		return fail_errno(error, "create the sandbox's namespaces");
	if (sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)) < 0)
		return fail_errno(error, "set the host name");
	return raise_loopback(error);
}

/* A new mount namespace cannot mount from the old one's descriptors, but it keeps the working directory. */
static int take_mount_namespace(int control_fd, int *overlay_fd, struct error *error)
{
	cleanup_frame_fds struct frame_fds folder = { 0 };
	if (frame_receive(control_fd, &(char){ 0 }, 1, &folder) < 0 || fchdir(folder.fd[0]) < 0 ||
	    unshare(CLONE_NEWNS) < 0)
		return fail_errno(error, "create the sandbox's mount namespace");
	*overlay_fd = folder.count > 1 ? steal_fd(&folder.fd[1]) : -1;
	return 0;
}

/*
 * The kernel keeps its budgets for each user of a namespace, and root can be any of them. But it also charges
 * them all to the namespace's owner, in the one above: so the sandbox has that one to itself too.
 */
static int take_many_ids(const struct identity *identity, const struct cell *cell, int proc_fd,
			 struct error *error)
{
	const struct image_key *image = &cell->image;
	struct id_map uids = id_range_format(image->uid, identity->uid, identity->range.first_uid);
	struct id_map gids = id_range_format(image->gid, identity->gid, identity->range.first_gid);
	if (id_range_enter(&uids, &gids, proc_fd) < 0 || setgroups(0, NULL) < 0)
		return fail_user_namespace(error, "map the image's ids");
	if (set_budgets(proc_fd, 1, error) < 0 || walls_share_budgets(&cell->limits, error) < 0)
		return -1;
	uids = id_range_format(image->uid, image->uid, 0);
	gids = id_range_format(image->gid, image->gid, 0);
	if (id_range_enter(&uids, &gids, proc_fd) < 0 || unshare(CLONE_NEWCGROUP) < 0)
		return fail_user_namespace(error, "create the sandbox's");
	return set_budgets(proc_fd, 0, error);
}

/* Last, so that the other namespaces belong to the launcher's, and no capability inside could alter them. */
static int take_user_namespace(const struct identity *identity, const struct cell *cell, int proc_fd,
			       struct error *error)
{
	/* Leaving root's id made our files in /proc root's. */
	prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
	const struct image_key *image = &cell->image;
	if (image->many_ids)
		return take_many_ids(identity, cell, proc_fd, error);
	if (unshare(CLONE_NEWUSER | CLONE_NEWCGROUP) < 0)
		return fail_user_namespace(error, "create the sandbox's");
	if (identity_map_sandbox(identity, image->id[0] ? image->uid : SANDBOX_UID,
				 image->id[0] ? image->gid : SANDBOX_UID, proc_fd, error) < 0)
		return -1;
	return set_budgets(proc_fd, 0, error);
}

static int take_podman_ids(const struct identity *identity, bool many_ids, int proc_fd, struct error *error)
{
	if (!many_ids)
		return unshare(CLONE_NEWUSER) < 0 ? fail_user_namespace(error, "create Podman's")
						  : identity_map_sandbox(identity, 0, 0, proc_fd, error);
	struct id_map uids, gids;
	snprintf(uids.text, sizeof(uids.text), "0 %u 1\n1 %u %u", identity->uid, identity->range.first_uid,
		 ID_RANGE_SIZE);
	snprintf(gids.text, sizeof(gids.text), "0 %u 1\n1 %u %u", identity->gid, identity->range.first_gid,
		 ID_RANGE_SIZE);
	return id_range_enter(&uids, &gids, proc_fd) < 0 ? fail_user_namespace(error, "map Podman's ids") : 0;
}

int enclose_podman_user(const struct identity *identity, bool many_ids, struct error *error)
{
	cleanup_fd int proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
	if (take_podman_ids(identity, many_ids, proc_fd, error) < 0)
		return -1;
	if (unshare(CLONE_NEWNS) < 0)
		return fail_errno(error, "create Podman's mount namespace");
	/* The guest takes the one that is left. */
	return set_budgets(proc_fd, 1, error);
}

/* Returns only on failure, with the number that @socket_fd has by then. */
static int execute(char *const *argv, char *const *env, int socket_fd)
{
	int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (keep_only_fds((int[]){ null_fd, null_fd, null_fd, socket_fd }, PARENT_SOCKET_FD + 1) < 0)
		return socket_fd;
	execve(argv[0], argv, env);
	return PARENT_SOCKET_FD;
}

static int build_surroundings(const struct launcher *launcher, const struct cell *cell, int control_fd,
			      struct error *error)
{
	cleanup_fd int overlay_fd = -1;
	if (take_network_namespaces(error) < 0 || send_outlets(control_fd, error) < 0 ||
	    take_mount_namespace(control_fd, &overlay_fd, error) < 0 ||
	    (overlay_fd < 0 && volumes_make_room(&cell->volumes, error) < 0) ||
	    mount_own_places(launcher, cell, overlay_fd, error) < 0)
		return -1;
	return volumes_attach(&cell->volumes, error);
}

static int build_walls(const struct launcher *launcher, const struct cell *cell, int control_fd,
		       struct error *error)
{
	cleanup_fd int host_proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (build_surroundings(launcher, cell, control_fd, error) < 0 || leave_host_root(error) < 0 ||
	    take_user_namespace(&launcher->identity, cell, host_proc_fd, error) < 0)
		return -1;
	return walls_raise(error);
}

noreturn void enclose_guest(const struct launcher *launcher, const struct cell *cell, int control_fd)
{
	struct greeting greeting = { 0 };
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	if (build_walls(launcher, cell, control_fd, &greeting.error) == 0) {
		control_fd =
			execute((char *[]){ SANDBOX_RUNTIME "/guest", NULL }, (char *[]){ NULL }, control_fd);
		error_set_errno(&greeting.error, "start the guest");
	}
	frame_send(control_fd, &greeting, sizeof(greeting), NULL);
	_exit(1);
}

noreturn void enclose_keeper(const struct launcher *launcher, const struct cell *cell, int control_fd)
{
	struct greeting greeting = { 0 };
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	if (build_surroundings(launcher, cell, control_fd, &greeting.error) == 0) {
		/* It executes nothing, and must not hold other sandboxes' leases and locks. */
		close_range(0, (unsigned)control_fd - 1, 0);
		close_range((unsigned)control_fd + 1, ~0U, 0);
		keeper_main(launcher, cell, control_fd, &greeting.error);
	}
	frame_send(control_fd, &greeting, sizeof(greeting), NULL);
	_exit(1);
}

static int enter_bare_image(const struct launcher_config *config, struct error *error)
{
	for (size_t i = 0; i < FOLDER_PART_COUNT; i++)
		if (mount_new("tmpfs", folder_parts[i].target, PLAIN_FILES, "mode=0755,size=64m", error) < 0)
			return -1;
	if (mount_code_folder(config->warm_cores, error) < 0 || attach_host_mounts(config, true, error) < 0)
		return -1;
	return leave_host_root(error);
}

noreturn void enclose_warm_parent(const struct launcher *launcher, enum warm_flavour flavour, int socket_fd)
{
	char *const argv[] = { (char *)launcher->config->python, SANDBOX_RUNTIME "/python/main.py", "warm",
			       flavour == WARM_DATA ? "data" : "bare", NULL };

	/* If any of this fails, runs start cold, and `sandlot doctor` says so. */
	struct error error;
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
	if (write_text_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000") == 0 &&
	    enter_bare_image(launcher->config, &error) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SYS_ADMIN, 0, 0) == 0)
		execute(argv, launcher->config->python_env, socket_fd);
	_exit(1);
}
