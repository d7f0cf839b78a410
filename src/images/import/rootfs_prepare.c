#include "images/import/rootfs_prepare.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/layout.h"
#include "base/tree.h"
#include "images/programs.h"
#include "launcher/rootfs/host_root.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum {
	MAX_READ_BYTES = 16 << 20
};

struct user {
	uid_t uid;
	gid_t gid;
	struct groups groups;
	char name[256];
	char home[PATH_MAX];
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

static int open_small_file(const struct root *root, const char *path, struct stat *status)
{
	cleanup_fd int fd = open_in_root(root->fd, path, O_RDONLY | O_NONBLOCK);
	bool fits = fd >= 0 && fstat(fd, status) == 0 && S_ISREG(status->st_mode) &&
		    status->st_size <= MAX_READ_BYTES;
	return fits ? steal_fd(&fd) : -1;
}

static FILE *open_table(const struct root *root, const char *path)
{
	int fd = open_small_file(root, path, &(struct stat){ 0 });
	return fd < 0 ? NULL : fdopen(fd, "r");
}

static bool parse_id(const char *text, unsigned *id)
{
	guint64 number = 0;
	bool is_id = g_ascii_string_to_unsigned(text, 10, 0, INT32_MAX, &number, NULL);
	*id = (unsigned)number;
	return is_id;
}

static bool find_account(const struct root *root, const char *given, struct user *user)
{
	bool is_id = parse_id(given, &user->uid);
	g_strlcpy(user->name, user->uid ? given : "root", sizeof(user->name));
	g_strlcpy(user->home, user->uid ? SANDBOX_HOME : "/root", sizeof(user->home));
	g_autoptr(FILE) table = open_table(root, "/etc/passwd");
	for (const struct passwd *account; table && (account = fgetpwent(table));) {
		if (is_id ? account->pw_uid != user->uid : !g_str_equal(account->pw_name, given))
			continue;
		user->uid = account->pw_uid;
		user->gid = account->pw_gid;
		g_strlcpy(user->name, account->pw_name, sizeof(user->name));
		g_strlcpy(user->home, g_strcmp0(account->pw_dir, "/") >= 0 ? account->pw_dir : "/",
			  sizeof(user->home));
		return true;
	}
	return is_id || g_str_equal(given, "root");
}

static bool find_group(const struct root *root, const char *given, gid_t *gid)
{
	if (parse_id(given, gid))
		return true;
	g_autoptr(FILE) table = open_table(root, "/etc/group");
	for (const struct group *group; table && (group = fgetgrent(table));)
		if (g_str_equal(group->gr_name, given)) {
			*gid = group->gr_gid;
			return true;
		}
	return g_str_equal(given, "root");
}

/* Only ids within the range can be mapped, and the user's own group. */
static int find_supplementary_groups(const struct root *root, struct user *user, struct error *error)
{
	g_autoptr(FILE) table = open_table(root, "/etc/group");
	for (const struct group *group; table && (group = fgetgrent(table));) {
		if (!g_strv_contains((const char *const *)group->gr_mem, user->name) ||
		    group->gr_gid >= ID_RANGE_SIZE || group->gr_gid == user->gid)
			continue;
		if (user->groups.count == MAX_GROUPS)
			return fail(error, ERROR_INVALID, "the image's user is in more than %d groups",
				    MAX_GROUPS);
		user->groups.ids[user->groups.count++] = group->gr_gid;
	}
	return 0;
}

/* As under Podman, a USER that names a group has no others. */
static int find_user(const struct root *root, const char *given, struct user *user, struct error *error)
{
	g_auto(GStrv) parts = g_strsplit(given && given[0] ? given : "0", ":", 2);
	if (!find_account(root, parts[0][0] ? parts[0] : "0", user) ||
	    (parts[1] && parts[1][0] && !find_group(root, parts[1], &user->gid)) || user->uid > INT32_MAX ||
	    user->gid > INT32_MAX)
		return fail(error, ERROR_INVALID,
			    "the image runs as \"%.100s\", which is not in its /etc/passwd or /etc/group",
			    given);
	return (parts[1] && parts[1][0]) || !root->range.first_uid
		       ? 0
		       : find_supplementary_groups(root, user, error);
}

static json_t *groups_to_json(const struct groups *groups)
{
	json_t *ids = json_array();
	for (uint32_t i = 0; i < groups->count; i++)
		json_array_append_new(ids, json_integer(groups->ids[i]));
	return ids;
}

static json_t *choose_environment(const json_t *given, const struct user *user)
{
	json_t *env = json_pack("{ss so so so}", "PATH", DEFAULT_PATH, "HOME", text_or_null(user->home),
				"USER", text_or_null(user->name), "LOGNAME", text_or_null(user->name));
	for (size_t i = 0; i < json_array_size(given); i++) {
		const char *variable = json_string_value(json_array_get(given, i)) ?: "";
		const char *equals = strchr(variable, '=');
		if (equals && equals > variable)
			json_object_setn_new(env, variable, (size_t)(equals - variable),
					     json_string(equals + 1));
	}
	return env;
}

static int add_folder(struct root *root, const char *path, mode_t mode, uid_t uid, gid_t gid)
{
	cleanup_root_entry struct root_entry location = ROOT_ENTRY_INIT;
	int made = root_find(root, path, true, &location) < 0 ? -1 : root_entry_make_folder(&location);
	if (made <= 0)
		return made;
	return root_set_owner(root, &location, uid, gid) < 0
		       ? -1
		       : fchmodat(location.folder_fd, location.name, mode, 0);
}

/* For folders that a container engine would make. Whatever is at @path already, even a link, is left. */
static void add_folder_if_missing(struct root *root, const char *path, mode_t mode, uid_t uid, gid_t gid)
{
	cleanup_fd int fd = open_in_root(root->fd, path, O_PATH | O_NOFOLLOW);
	if (fd < 0)
		add_folder(root, path, mode, uid, gid);
}

/*
 * The image's WORKDIR, which is made for its user if it is missing. NULL if it has none, or one that the
 * sandbox's own mounts would hide. "/" counts as none, since that is what an image without one starts in.
 */
static char *add_workdir(struct root *root, const char *given, const struct user *user)
{
	g_autofree char *path = g_canonicalize_filename(given ?: "", "/");
	g_autofree char *with_slash = g_strconcat("/", g_path_skip_root(path), "/", NULL);
	static const char *const hidden[] = {
		"//", "/dev/", "/proc/", "/sys/", SANDBOX_RUNTIME "/", SANDBOX_CODE "/"
	};
	for (size_t i = 0; i < LENGTH(hidden); i++)
		if (g_str_has_prefix(with_slash, hidden[i]))
			return NULL;
	add_folder_if_missing(root, path, 0755, user->uid, user->gid);
	cleanup_fd int fd = open_in_root(root->fd, path, O_PATH | O_DIRECTORY);
	return fd < 0 ? NULL : g_steal_pointer(&path);
}

static int add_text(struct root *root, const char *path, const char *text, struct error *error)
{
	cleanup_root_entry struct root_entry location = ROOT_ENTRY_INIT;
	cleanup_fd int fd = root_find(root, path, true, &location) < 0 ? -1 : root_entry_make_file(&location);
	if (fd < 0 || write_all(fd, text, strlen(text)) < 0 || root_set_owner(root, &location, 0, 0) < 0)
		return fail_errno(error, "write %s in the image", path);
	return 0;
}

static int add_files(struct root *root, const struct user *user, struct error *error)
{
	static const char *const mount_points[] = { "/dev",          "/proc",      "/sys",           "/run",
						    SANDBOX_RUNTIME, SANDBOX_CODE, SANDBOX_WORKSPACE };
	if (add_folder(root, "/tmp", 01777, 0, 0) < 0)
		return fail_errno(error, "make /tmp in the image");
	for (size_t i = 0; i < LENGTH(mount_points); i++)
		if (add_folder(root, mount_points[i], 0755, 0, 0) < 0)
			return fail_errno(error, "make %s in the image", mount_points[i]);
	/* A sandbox's workspace may begin as a copy of this one, and is always its user's. */
	struct root_entry workspace = { root->fd, "." SANDBOX_WORKSPACE };
	if (root_set_owner(root, &workspace, user->uid, user->gid) < 0 ||
	    fchmodat(root->fd, workspace.name, 0755, 0) < 0)
		return fail_errno(error, "give " SANDBOX_WORKSPACE " to the image's user");
	add_folder_if_missing(root, "/var/tmp", 01777, 0, 0);
	add_folder_if_missing(root, SANDBOX_HOME, 0755, user->uid, user->gid);
	if (user->uid == 0)
		add_folder_if_missing(root, "/root", 0700, 0, 0);

	/* An image may have a folder of this name, and then keeps it. */
	cleanup_root_entry struct root_entry alias = ROOT_ENTRY_INIT;
	if (root_find(root, SANDBOX_DAYTONA_HOME, true, &alias) < 0 ||
	    (symlinkat(SANDBOX_USER, alias.folder_fd, alias.name) < 0 && errno != EEXIST))
		return fail_errno(error, "make " SANDBOX_DAYTONA_HOME " in the image");

	cleanup_root_entry struct root_entry link = ROOT_ENTRY_INIT;
	if (root_find(root, CPU_LIST_LINK, true, &link) < 0 || tree_remove(link.folder_fd, link.name) < 0 ||
	    symlinkat(SANDBOX_CODE "/" CPU_LIST_NAME, link.folder_fd, link.name) < 0)
		return fail_errno(error, "make " CPU_LIST_LINK " in the image");
	for (const struct generated_file *file = generated_files; file->path; file++)
		if (file->in_any_image && add_text(root, file->path, file->text, error) < 0)
			return -1;

	/*
	 * The gateway serves package lists, but no translations or diffs. With one id, apt has no other user
	 * to download as.
	 */
	cleanup_fd int apt_fd = open_in_root(root->fd, "/etc/apt/apt.conf.d", O_PATH | O_DIRECTORY);
	g_autofree char *apt_settings =
		g_strconcat("Acquire::Languages \"none\";\nAcquire::PDiffs \"false\";\n",
			    root->range.first_uid ? "" : "APT::Sandbox::User \"root\";\n", NULL);
	return apt_fd < 0 ? 0 : add_text(root, "/etc/apt/apt.conf.d/99sandlot", apt_settings, error);
}

/* @uid and @gid are the image's user, as the host numbers it. @number is the errno that stopped the walk. */
struct chown_walk {
	uid_t uid;
	gid_t gid;
	uint64_t bytes;
	int number;
};

static int chown_to_self(int folder_fd, const char *name, uid_t uid, gid_t gid, const struct chown_walk *walk)
{
	if (uid != walk->uid && gid != walk->gid)
		return 0;
	return fchownat(folder_fd, name, uid == walk->uid ? geteuid() : uid,
			gid == walk->gid ? getegid() : gid, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
}

static enum tree_step chown_and_measure(const struct tree_entry *entry, void *user)
{
	struct chown_walk *walk = user;
	const struct statx *status = &entry->status;
	walk->bytes += status->stx_blocks * 512 / (S_ISDIR(status->stx_mode) ? 1 : MAX(status->stx_nlink, 1));
	if (chown_to_self(entry->parent_fd, entry->name, status->stx_uid, status->stx_gid, walk) == 0)
		return TREE_CONTINUE;
	walk->number = errno;
	return TREE_STOP;
}

/*
 * Gives the files of the image's user to our own id, which is that user in a sandbox. This comes last, since
 * the user is known only once every layer is there. Returns the image's size on disk.
 */
static int64_t give_to_user(const struct root *root, const struct user *user, struct error *error)
{
	struct chown_walk walk = { (uid_t)-1, (gid_t)-1 };
	if (root->range.first_uid)
		walk = (struct chown_walk){ root->range.first_uid + root_offset_of(user->uid),
					    root->range.first_gid + root_offset_of(user->gid) };
	enum tree_outcome outcome = tree_walk(root->fd, ".", chown_and_measure, &walk);
	if (outcome == TREE_TOO_DEEP)
		return fail(error, ERROR_TOO_LARGE, "the image's folders are more than %d deep",
			    TREE_MAX_DEPTH);
	errno = walk.number;
	return outcome == TREE_STOPPED ? fail_errno(error, "give the image's files to its user")
				       : (int64_t)walk.bytes;
}

/* The warm library calls _Fork, which came in glibc 2.34. */
static bool can_load_warm_library(const struct root *root)
{
	static const char *const paths[] = { "/lib/x86_64-linux-gnu/libc.so.6",
					     "/lib/aarch64-linux-gnu/libc.so.6", "/lib64/libc.so.6" };
	static const char version[] = "GLIBC_2.34";
	for (size_t i = 0; i < LENGTH(paths); i++) {
		struct stat status;
		cleanup_fd int fd = open_small_file(root, paths[i], &status);
		g_autoptr(GMappedFile) file = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, FALSE, NULL);
		if (file && status.st_size > 0 &&
		    memmem(g_mapped_file_get_contents(file), (size_t)status.st_size, version,
			   sizeof(version)))
			return true;
	}
	return false;
}

static enum tree_step stop_at_first_entry(const struct tree_entry *entry G_GNUC_UNUSED,
					  void *user G_GNUC_UNUSED)
{
	return TREE_STOP;
}

json_t *rootfs_prepare(struct root *root, const json_t *config, struct error *error)
{
	struct user user = { 0 };
	if (find_user(root, json_string_value(json_object_get(config, "User")), &user, error) < 0 ||
	    add_files(root, &user, error) < 0)
		return NULL;
	g_autofree char *workdir =
		add_workdir(root, json_string_value(json_object_get(config, "WorkingDir")), &user);
	int64_t bytes = give_to_user(root, &user, error);
	if (bytes < 0)
		return NULL;

	json_t *env = choose_environment(json_object_get(config, "Env"), &user);
	g_autofree char *python =
		root_find_program(root->fd, json_string_value(json_object_get(env, "PATH")), "python3");
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *created_at = g_date_time_format(now, "%FT%TZ");
	/* clang-format off */
	return json_pack("{sI sI sI so sb sb sb sb so so so so sI ss}",
		"edition", (json_int_t)g_random_int() << 31 ^ g_random_int(),
		"uid", (json_int_t)user.uid,
		"gid", (json_int_t)user.gid,
		"groups", groups_to_json(&user.groups),
		"many_ids", root->range.first_uid != 0,
		"starts_warm", python && can_load_warm_library(root),
		"fills_workspace", tree_walk(root->fd, "." SANDBOX_WORKSPACE, stop_at_first_entry, NULL) == TREE_STOPPED,
		"has_own_tmp", tree_walk(root->fd, "tmp", stop_at_first_entry, NULL) == TREE_STOPPED,
		"workdir", text_or_null(workdir),
		"user", text_or_null(user.name),
		"env", env,
		"python", text_or_null(python),
		"size_bytes", (json_int_t)bytes,
		"created_at", created_at);
	/* clang-format on */
}
