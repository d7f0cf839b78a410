#include "launcher/rootfs/host_root.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/assets.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/layout.h"

/* Every path in these tables is as a box sees it. */

static const char *const folders[] = {
	"/dev", "/dev/pts",      "/dev/shm", "/etc",       "/home", SANDBOX_HOME, "/proc",
	"/run", SANDBOX_RUNTIME, "/var",     SANDBOX_CODE, "/tmp",  "/var/tmp",   SANDBOX_WORKSPACE,
};

static const char *const writable_paths[] = { "/dev", SANDBOX_HOME, SANDBOX_CODE, "/tmp", SANDBOX_WORKSPACE };

static const struct {
	const char *path;
	const char *target;
} links[] = {
	{ "/dev/fd", "/proc/self/fd" },       { "/dev/stdin", "/proc/self/fd/0" },
	{ "/dev/stdout", "/proc/self/fd/1" }, { "/dev/stderr", "/proc/self/fd/2" },
	{ "/dev/ptmx", "pts/ptmx" },          { SANDBOX_DAYTONA_HOME, SANDBOX_USER },
	{ "/etc/mtab", "/proc/self/mounts" }, { CPU_LIST_LINK, SANDBOX_CODE "/" CPU_LIST_NAME },
};

const struct generated_file generated_files[] = {
	{ "/etc/passwd",
	  "root:x:0:0::/:/bin/false\n" SANDBOX_USER ":x:1000:1000::" SANDBOX_HOME ":/bin/bash\n"
	  "nobody:x:65534:65534::/:/bin/false\n" },
	{ "/etc/group", "root:x:0:\n" SANDBOX_USER ":x:1000:\nnogroup:x:65534:\n" },
	{ "/etc/hostname", SANDBOX_HOSTNAME "\n", true },
	{ "/etc/hosts", "127.0.0.1 localhost " SANDBOX_HOSTNAME "\n::1 localhost\n", true },
	{ "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n" },
	{ "/etc/resolv.conf", "nameserver " SANDBOX_RESOLVER "\n", true },
	{ "/etc/bash.bashrc", "PS1='" SANDBOX_HOSTNAME ":\\w\\$ '\n" },
	{ "/etc/gitconfig",
	  "[user]\nname = " SANDBOX_USER "\nemail = " SANDBOX_USER "@" SANDBOX_HOSTNAME ".invalid\n" },
	/*
	 * The system's packages are read-only, so pip falls back to the home directory and can break nothing.
	 */
	{ "/etc/pip.conf",
	  "[global]\nbreak-system-packages = true\ndisable-pip-version-check = true\n"
	  "index-url = " SANDBOX_PROXY_URL "/_pip/\n",
	  true },
	/* An audit is a POST, and a lock file that named the gateway would work nowhere else. */
	{ "/etc/npmrc",
	  "registry=" SANDBOX_PROXY_URL "/\naudit=false\nfund=false\nupdate-notifier=false\n"
	  "omit-lockfile-registry-resolved=true\n",
	  true },
	{ NULL },
};

/* Each path in these two lists is mirrored from the host, if the host has it. */
static const char *const devices[] = { "/dev/null",   "/dev/zero",    "/dev/full",
				       "/dev/random", "/dev/urandom", "/dev/tty" };
static const char *const host_paths[] = {
	"/usr",
	"/bin",
	"/sbin",
	"/lib",
	"/lib32",
	"/lib64",
	"/libx32",
	"/etc/alternatives",
	"/etc/ld.so.cache",
	"/etc/localtime",
	"/etc/os-release",
	"/etc/debian_version",
	"/etc/fonts",
	"/etc/matplotlibrc",
	"/etc/mime.types",
	"/etc/protocols",
	"/etc/services",
	"/etc/ssl/certs",
	"/etc/ssl/cert.pem",
	"/etc/ssl/openssl.cnf",
	"/etc/ca-certificates/extracted",
	"/etc/pki/ca-trust",
	"/etc/pki/tls/certs",
	"/etc/pki/tls/cert.pem",
	"/etc/crypto-policies",
};

/* Local settings and sources, which may hold secrets. */
static const char *const masked[] = { "/usr/local/etc", "/usr/etc", "/usr/src", "/usr/local/src" };

struct path {
	char text[PATH_MAX];
};

static struct path in_staged_root(const char *path)
{
	struct path joined;
	snprintf(joined.text, sizeof(joined.text), STAGED_ROOT "%s", path);
	return joined;
}

static int make_node(const char *path, bool is_folder)
{
	int status = is_folder ? mkdir(path, 0755) : mknod(path, S_IFREG | 0444, 0);
	if (status < 0 && errno == ENOENT && make_parents_at(AT_FDCWD, path, 0755) == 0)
		status = is_folder ? mkdir(path, 0755) : mknod(path, S_IFREG | 0444, 0);
	return status < 0 && errno != EEXIST ? -1 : 0;
}

/* add_link and add_file take a path as a box sees it, and the descriptor of the host root. */
static int add_link(int root_fd, const char *path, const char *target, struct error *error)
{
	/* What exists already is the operator's mount point. */
	if (symlinkat(target, root_fd, path + 1) < 0 && errno != EEXIST &&
	    (make_parents_at(root_fd, path + 1, 0755) < 0 || symlinkat(target, root_fd, path + 1) < 0))
		return fail_errno(error, "link %s", path);
	return 0;
}

static int add_file(int root_fd, const char *path, mode_t mode, const void *data, size_t size,
		    struct error *error)
{
	if (create_file_at(root_fd, path + 1, mode, data, size) < 0 &&
	    (make_parents_at(root_fd, path + 1, 0755) < 0 ||
	     create_file_at(root_fd, path + 1, mode, data, size) < 0))
		return fail_errno(error, "write %s", path);
	return 0;
}

static int mirror_host_path(int root_fd, const char *path, struct error *error)
{
	struct stat status;
	if (lstat(path, &status) < 0)
		return 0;
	if (S_ISLNK(status.st_mode)) {
		char target[PATH_MAX] = "";
		if (readlink(path, target, sizeof(target) - 1) < 0)
			return fail_errno(error, "read the link %s", path);
		return add_link(root_fd, path, target, error);
	}
	struct path target_path = in_staged_root(path);
	if (make_node(target_path.text, S_ISDIR(status.st_mode)) < 0 ||
	    mount(path, target_path.text, NULL, MS_BIND | MS_REC, NULL) < 0)
		return fail_errno(error, "bind %s", path);
	return 0;
}

/* A JDK cannot start without its folder in /etc. Listing /usr/lib/jvm is far quicker than listing /etc. */
static int mirror_java_settings(int root_fd, struct error *error)
{
	cleanup_dir DIR *dir = opendir("/usr/lib/jvm");
	for (struct dirent *entry = dir ? readdir(dir) : NULL; entry; entry = readdir(dir)) {
		const char *end = strstr(entry->d_name, "-openjdk-");
		char path[NAME_MAX + 16];
		if (!end || entry->d_type == DT_LNK)
			continue;
		snprintf(path, sizeof(path), "/etc/%.*s-openjdk", (int)(end - entry->d_name), entry->d_name);
		if (mirror_host_path(root_fd, path, error) < 0)
			return -1;
	}
	return 0;
}

static int add_host_system(int root_fd, struct error *error)
{
	for (size_t i = 0; i < LENGTH(host_paths); i++)
		if (mirror_host_path(root_fd, host_paths[i], error) < 0)
			return -1;
	if (mirror_java_settings(root_fd, error) < 0)
		return -1;

	if (mkdir(STAGE "/empty", 0555) < 0)
		return fail_errno(error, "make an empty folder");
	for (size_t i = 0; i < LENGTH(masked); i++) {
		struct stat status;
		struct path target_path = in_staged_root(masked[i]);
		if (lstat(target_path.text, &status) == 0 && S_ISDIR(status.st_mode) &&
		    mount(STAGE "/empty", target_path.text, NULL, MS_BIND, NULL) < 0)
			return fail_errno(error, "mask %s", masked[i]);
	}
	return 0;
}

static int add_folders(int root_fd, struct error *error)
{
	for (size_t i = 0; i < LENGTH(folders); i++)
		if (mkdirat(root_fd, folders[i] + 1, 0755) < 0)
			return fail_errno(error, "make %s", folders[i]);
	return 0;
}

/* Each language's driver is in a folder, so an asset at the top level is not a driver. */
static bool is_wanted(const struct launcher_config *config, const struct asset *asset)
{
	if (config->omits_drivers)
		return !strchr(asset->path, '/') && strcmp(asset->path, "warm.so") != 0;
	return strncmp(asset->path, HOST_ASSETS, strlen(HOST_ASSETS)) != 0;
}

static int add_assets(const struct launcher_config *config, int root_fd, bool guest, struct error *error)
{
	for (const struct asset *asset = assets; asset < assets + asset_count; asset++) {
		if ((strcmp(asset->path, "guest") == 0) != guest || !is_wanted(config, asset))
			continue;
		char path[256];
		snprintf(path, sizeof(path), SANDBOX_RUNTIME "/%s", asset->path);
		if (add_file(root_fd, path, 0755, asset->start, (size_t)(asset->end - asset->start), error) <
		    0)
			return -1;
	}
	return 0;
}

int host_root_finish(const struct launcher_config *config, int root_fd, struct error *error)
{
	for (size_t i = 0; i < LENGTH(links); i++)
		if (add_link(root_fd, links[i].path, links[i].target, error) < 0)
			return -1;
	for (size_t i = 0; generated_files[i].path; i++)
		if (add_file(root_fd, generated_files[i].path, 0644, generated_files[i].text,
			     strlen(generated_files[i].text), error) < 0)
			return -1;

	/* This folder is last on the path, so these names count only where the host lacks them. */
	static const char pip[] = "#!/bin/sh\nexec python3 -m pip \"$@\"\n";
	if (add_file(root_fd, SANDBOX_RUNTIME "/bin/pip", 0755, pip, strlen(pip), error) < 0 ||
	    add_link(root_fd, SANDBOX_RUNTIME "/bin/python", config->python, error) < 0 ||
	    add_link(root_fd, SANDBOX_RUNTIME "/bin/apt-download", "../apt-download.sh", error) < 0)
		return -1;
	if (config->podman && add_file(root_fd, CONTAINER_MARK, 0444, "", 0, error) < 0)
		return -1;
	return add_assets(config, root_fd, false, error);
}

static int add_writable_list(const struct launcher_config *config, int root_fd, struct error *error)
{
	cleanup_free char *list = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&list, &size);
	if (!stream)
		return fail_errno(error, "list the writable places");
	for (size_t i = 0; i < LENGTH(writable_paths); i++)
		fprintf(stream, "%s%c", writable_paths[i], '\0');
	for (size_t i = 0; i < config->mount_count; i++)
		if (config->mounts[i].writable)
			fprintf(stream, "%s%c", config->mounts[i].target, '\0');
	fclose(stream);
	return add_file(root_fd, SANDBOX_WRITABLE_LIST, 0644, list, size, error);
}

static int stage_host_mount(const struct host_mount *host_mount, size_t index, int *tree_fd,
			    struct error *error)
{
	struct stat status;
	char staged[64];
	snprintf(staged, sizeof(staged), STAGED_MOUNT_FORMAT, index);
	if (fstat(*tree_fd, &status) < 0 || make_node(staged, S_ISDIR(status.st_mode)) < 0 ||
	    move_mount(*tree_fd, "", AT_FDCWD, staged, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return fail_errno(error, "mount %s", host_mount->source);
	close_fd(tree_fd);
	if (make_node(in_staged_root(host_mount->target).text, S_ISDIR(status.st_mode)) < 0)
		return fail_errno(error, "make the mount point %s", host_mount->target);
	return 0;
}

static int make_read_only(const char *path, struct error *error)
{
	/* Private, or a later mount beneath the host's /usr would arrive here writable. */
	struct mount_attr limits = { .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID,
				     .propagation = MS_PRIVATE };
	if (mount_setattr(AT_FDCWD, path, AT_RECURSIVE, &limits, sizeof(limits)) < 0)
		return fail_errno(error, "make the image read-only");
	return 0;
}

int host_root_build(const struct launcher_config *config, int *tree_fds, struct error *error)
{
	if (mount("tmpfs", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755") < 0 ||
	    mkdir(STAGED_ROOT, 0755) < 0)
		return fail_errno(error, "mount the image's root");
	/* Opened before the root becomes a mount of its own, and so still writable afterwards. */
	cleanup_fd int root_fd = open(STAGED_ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (add_folders(root_fd, error) < 0 || add_assets(config, root_fd, true, error) < 0 ||
	    add_writable_list(config, root_fd, error) < 0)
		return -1;
	if (mount(STAGED_ROOT, STAGED_ROOT, NULL, MS_BIND, NULL) < 0)
		return fail_errno(error, "mount the image's root");

	/* Before the host's folders arrive, so that no mount point is ever made in one of them. */
	for (size_t i = 0; i < config->mount_count; i++)
		if (stage_host_mount(&config->mounts[i], i, &tree_fds[i], error) < 0)
			return -1;
	for (size_t i = 0; i < LENGTH(devices); i++)
		if (mirror_host_path(root_fd, devices[i], error) < 0)
			return -1;
	if ((!config->omits_system && add_host_system(root_fd, error) < 0) ||
	    make_read_only(STAGED_ROOT, error) < 0)
		return -1;
	return steal_fd(&root_fd);
}
