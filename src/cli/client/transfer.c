#include "cli/client/transfer.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "cli/common/beneath.h"
#include "cli/common/print.h"
#include "cli/common/symlinks.h"
#include "engine/box/files/files.h"

json_t *transfer_stat(const struct rest_client *client, const char *path, struct error *error)
{
	g_autofree char *query = escaped_path("/files/stat?path=", path[0] ? path : ".", "");
	return rest_client_call(client, "GET", query, NULL, error);
}

bool transfer_is_folder(const json_t *entry)
{
	return g_str_equal(member_text(entry, "type"), "directory") ||
	       g_str_equal(member_text(entry, "target_type"), "directory");
}

static int warn_left_out(const char *path, const char *reason)
{
	say("left out %s: %s", path, reason);
	return 0;
}

#define NOT_A_FILE "it is not a file, a folder or a link"
#define LEADS_OUT "it is a link that may lead out of the folder"

static struct tree_position one_deeper(struct tree_position position)
{
	return (struct tree_position){ position.top, position.depth + 1 };
}

static int send_file(const struct rest_client *client, int fd, const struct stat *status, const char *path,
		     struct error *error)
{
	bool is_plain = S_ISREG(status->st_mode);
	g_autofree char *mode = g_strdup_printf("&mode=%o", status->st_mode & ACCESSPERMS);
	g_autofree char *query = escaped_path("/files?path=", path, is_plain ? mode : "");
	/* A file in /proc looks empty until it is read. */
	int64_t size =
		is_plain && status->st_size ? status->st_size - lseek(fd, 0, SEEK_CUR) : HTTP_SIZE_UNKNOWN;
	struct http_request request = { "PUT", query, .body_fd = fd, .body_size = size };
	return discard_reply(rest_client_send(client, request, NULL, error));
}

static int send_link(const struct rest_client *client, int folder_fd, const char *name, const char *path,
		     struct tree_position position, struct error *error)
{
	char target[PATH_MAX] = "";
	if (readlinkat(folder_fd, name, target, sizeof(target) - 1) < 0)
		return fail_errno(error, "read the source of %s", path);
	g_autofree char *text = confine_link(target, position);
	if (!text)
		return warn_left_out(path, LEADS_OUT);
	g_autofree char *rest = escaped_path("&target=", text, "&overwrite=true");
	g_autofree char *query = escaped_path("/files/link?path=", path, rest);
	return discard_reply(rest_client_call(client, "POST", query, NULL, error));
}

static int send_fd(const struct rest_client *client, int fd, const char *path, struct tree_position position,
		   struct error *error);

static int send_entry(const struct rest_client *client, int folder_fd, const char *name, const char *folder,
		      struct tree_position position, struct error *error)
{
	struct stat status;
	g_autofree char *path = g_build_filename(folder, name, NULL);
	if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(status.st_mode) &&
	    !S_ISDIR(status.st_mode))
		return S_ISLNK(status.st_mode) ? send_link(client, folder_fd, name, path, position, error)
					       : warn_left_out(path, NOT_A_FILE);
	cleanup_fd int fd = open_beneath(folder_fd, name, O_RDONLY | O_NONBLOCK, 0);
	return fd < 0 ? fail_errno(error, "read the source of %s", path)
		      : send_fd(client, fd, path, position, error);
}

static int send_folder(const struct rest_client *client, int fd, const char *path,
		       struct tree_position position, struct error *error)
{
	cleanup_dir DIR *folder = fdopendir(dup(fd));
	if (!folder)
		return fail_errno(error, "list the source of %s", path);
	g_autofree char *query = escaped_path("/dir?path=", path, "");
	if (discard_reply(rest_client_call(client, "POST", query, NULL, error)) < 0)
		return -1;
	for (const struct dirent *entry; (errno = 0, entry = readdir(folder));)
		if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, "..") &&
		    send_entry(client, fd, entry->d_name, path, one_deeper(position), error) < 0)
			return -1;
	return errno ? fail_errno(error, "list the source of %s", path) : 0;
}

static int send_fd(const struct rest_client *client, int fd, const char *path, struct tree_position position,
		   struct error *error)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return fail_errno(error, "read the source of %s", path);
	return S_ISDIR(status.st_mode) ? send_folder(client, fd, path, position, error)
				       : send_file(client, fd, &status, path, error);
}

int transfer_up(const struct rest_client *client, int fd, const char *path, struct error *error)
{
	g_autofree char *self = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *top = g_file_read_link(self, NULL);
	return send_fd(client, fd, path, (struct tree_position){ top ?: self }, error);
}

static int write_piece(void *context, const void *data, size_t size, struct error *error)
{
	int fd = *(int *)context;
	if (fd == STDOUT_FILENO)
		return print_bytes(data, size, error);
	return write_all(fd, data, size) < 0 ? fail_errno(error, "write the copy") : 0;
}

int transfer_down_to_fd(const struct rest_client *client, const char *path, int fd, struct error *error)
{
	g_autofree char *query = escaped_path("/files?path=", path, "");
	struct http_request request = { .url = query, .sink = write_piece, .context = &fd };
	return discard_reply(rest_client_send(client, request, NULL, error));
}

/* Where a fetched entry goes on this machine. */
struct local_path {
	int folder_fd;
	const char *name;
	struct tree_position position;
};

static int fetch_entry(const struct rest_client *client, const json_t *entry, struct local_path local,
		       struct error *error);

static int fetch_file(const struct rest_client *client, const char *path, mode_t mode,
		      struct local_path local, struct error *error)
{
	struct stat earlier;
	if (fstatat(local.folder_fd, local.name, &earlier, AT_SYMLINK_NOFOLLOW) == 0) {
		/* As for an upload, only a read-only copy replaces a read-only file. */
		if (S_ISREG(earlier.st_mode) && mode & S_IWUSR &&
		    faccessat(local.folder_fd, local.name, W_OK, AT_EACCESS) < 0 && errno == EACCES)
			return fail_errno(error, "write %s", local.name);
		/* The copy of a file that was private stays so. */
		mode &= earlier.st_mode | S_IRWXU;
	}
	g_autofree char *partial = g_strdup_printf(".sandlot-%08x.part", g_random_int());
	cleanup_fd int fd = open_beneath(local.folder_fd, partial, O_WRONLY | O_CREAT | O_EXCL, mode);
	if (fd < 0)
		return fail_errno(error, "create %s", local.name);
	int status = transfer_down_to_fd(client, path, fd, error);
	if (status == 0 && renameat(local.folder_fd, partial, local.folder_fd, local.name) < 0)
		status = fail_errno(error, "create %s", local.name);
	if (status < 0)
		unlinkat(local.folder_fd, partial, 0);
	return status;
}

static int fetch_link(const json_t *entry, const char *path, struct local_path local, struct error *error)
{
	g_autoptr(GString) target = member_bytes(entry, "target", "target_base64");
	g_autofree char *text = confine_link(target->str, local.position);
	if (!text)
		return warn_left_out(path, LEADS_OUT);
	if (replace_with_link(local.folder_fd, local.name, text) < 0)
		return fail_errno(error, "make the link %s", local.name);
	return 0;
}

/* @parent's name is not used. Only the last component of the entry's path counts, and only a plain one. */
static int fetch_listed(const struct rest_client *client, const json_t *entry, struct local_path parent,
			struct error *error)
{
	g_autoptr(GString) path = member_bytes(entry, "path", "path_base64");
	const char *slash = strrchr(path->str, '/');
	const char *name = slash ? slash + 1 : path->str;
	const char *type = member_text(entry, "type");
	if (!name[0] || g_str_equal(name, ".") || g_str_equal(name, ".."))
		return fail(error, ERROR_INVALID, "the server listed \"%s\", which is no name for a file",
			    path->str);
	struct local_path local = { parent.folder_fd, name, one_deeper(parent.position) };
	if (g_str_equal(type, "symlink"))
		return fetch_link(entry, path->str, local, error);
	if (!g_str_equal(type, "file") && !g_str_equal(type, "directory"))
		return warn_left_out(path->str, NOT_A_FILE);
	return fetch_entry(client, entry, local, error);
}

static int fetch_folder(const struct rest_client *client, const char *path, struct local_path local,
			struct error *error)
{
	if (local.position.depth > FILES_MAX_DEPTH)
		return fail(error, ERROR_TOO_LARGE, "folders nest more than %d deep", FILES_MAX_DEPTH);
	g_autofree char *limit = g_strdup_printf("&limit=%d", FILES_MAX_ENTRIES);
	g_autofree char *query = escaped_path("/dir?path=", path, limit);
	g_autoptr(json_t) listing = rest_client_call(client, "GET", query, NULL, error);
	if (!listing)
		return -1;
	if (json_is_true(json_object_get(listing, "truncated")))
		return fail(error, ERROR_TOO_LARGE, "%s has too many entries to list; pack it with tar first",
			    path);

	bool is_there = mkdirat(local.folder_fd, local.name, 0777) == 0 || errno == EEXIST;
	cleanup_fd int fd =
		is_there ? open_beneath(local.folder_fd, local.name, O_PATH | O_DIRECTORY, 0) : -1;
	if (fd < 0)
		return fail_errno(error, "make the folder %s, where no file or link may stand", local.name);
	const json_t *items = json_object_get(listing, "items");
	for (size_t i = 0; i < json_array_size(items); i++)
		if (fetch_listed(client, json_array_get(items, i),
				 (struct local_path){ fd, NULL, local.position }, error) < 0)
			return -1;
	return 0;
}

static int fetch_entry(const struct rest_client *client, const json_t *entry, struct local_path local,
		       struct error *error)
{
	g_autoptr(GString) path = member_bytes(entry, "path", "path_base64");
	if (transfer_is_folder(entry))
		return fetch_folder(client, path->str, local, error);
	/* A link's own mode says nothing of its file. */
	mode_t mode =
		json_object_get(entry, "target") ? DEFFILEMODE : strtoul(member_text(entry, "mode"), NULL, 8);
	return fetch_file(client, path->str, mode & ACCESSPERMS, local, error);
}

int transfer_down(const struct rest_client *client, const json_t *entry, int folder_fd, const char *target,
		  struct error *error)
{
	g_autofree char *name = g_path_get_basename(target);
	cleanup_fd int parent_fd = open_parent_beneath(folder_fd, target);
	if (parent_fd < 0 || g_str_equal(name, ".."))
		return fail(error, ERROR_INVALID, "%s cannot be made inside the destination", target);
	g_autoptr(GString) source = member_bytes(entry, "path", "path_base64");
	g_autofree char *top = g_canonicalize_filename(source->str, "/");
	return fetch_entry(client, entry, (struct local_path){ parent_fd, name, { top } }, error);
}
