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

json_t *transfer_stat(const struct remote *remote, const char *path, struct error *error)
{
	g_autofree char *query = remote_path("/files/stat?path=", path[0] ? path : ".", "");
	return remote_call(remote, "GET", query, NULL, error);
}

bool transfer_is_folder(const json_t *entry)
{
	return g_str_equal(member_text(entry, "type"), "directory") ||
	       g_str_equal(member_text(entry, "target_type"), "directory");
}

static int leave_out(const char *path, const char *reason)
{
	say("left out %s: %s", path, reason);
	return 0;
}

#define NOT_A_FILE "it is not a file, a folder or a link"
#define LEADS_OUT "it is a link that may lead out of the folder"

static struct position one_deeper(struct position position)
{
	return (struct position){ position.top, position.depth + 1 };
}

static int send_file(const struct remote *remote, int fd, const struct stat *status, const char *path,
		     struct error *error)
{
	bool is_plain = S_ISREG(status->st_mode);
	g_autofree char *mode = g_strdup_printf("&mode=%o", status->st_mode & ACCESSPERMS);
	g_autofree char *query = remote_path("/files?path=", path, is_plain ? mode : "");
	/* A file in /proc looks empty until it is read. */
	int64_t size =
		is_plain && status->st_size ? status->st_size - lseek(fd, 0, SEEK_CUR) : HTTP_SIZE_UNKNOWN;
	struct http_request request = { "PUT", query, .body_fd = fd, .body_size = size };
	return remote_done(remote_send(remote, request, NULL, error));
}

static int send_link(const struct remote *remote, int folder_fd, const char *name, const char *path,
		     struct position position, struct error *error)
{
	char target[PATH_MAX] = "";
	if (readlinkat(folder_fd, name, target, sizeof(target) - 1) < 0)
		return fail_errno(error, "read the source of %s", path);
	g_autofree char *text = confine_link(target, position);
	if (!text)
		return leave_out(path, LEADS_OUT);
	g_autofree char *rest = remote_path("&target=", text, "&overwrite=true");
	g_autofree char *query = remote_path("/files/link?path=", path, rest);
	return remote_done(remote_call(remote, "POST", query, NULL, error));
}

static int send_open(const struct remote *remote, int fd, const char *path, struct position position,
		     struct error *error);

static int send_entry(const struct remote *remote, int folder_fd, const char *name, const char *folder,
		      struct position position, struct error *error)
{
	struct stat status;
	g_autofree char *path = g_build_filename(folder, name, NULL);
	if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(status.st_mode) &&
	    !S_ISDIR(status.st_mode))
		return S_ISLNK(status.st_mode) ? send_link(remote, folder_fd, name, path, position, error)
					       : leave_out(path, NOT_A_FILE);
	cleanup_fd int fd = open_beneath(folder_fd, name, O_RDONLY | O_NONBLOCK, 0);
	return fd < 0 ? fail_errno(error, "read the source of %s", path)
		      : send_open(remote, fd, path, position, error);
}

static int send_folder(const struct remote *remote, int fd, const char *path, struct position position,
		       struct error *error)
{
	cleanup_dir DIR *folder = fdopendir(dup(fd));
	if (!folder)
		return fail_errno(error, "list the source of %s", path);
	g_autofree char *query = remote_path("/dir?path=", path, "");
	if (remote_done(remote_call(remote, "POST", query, NULL, error)) < 0)
		return -1;
	for (const struct dirent *entry; (errno = 0, entry = readdir(folder));)
		if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, "..") &&
		    send_entry(remote, fd, entry->d_name, path, one_deeper(position), error) < 0)
			return -1;
	return errno ? fail_errno(error, "list the source of %s", path) : 0;
}

static int send_open(const struct remote *remote, int fd, const char *path, struct position position,
		     struct error *error)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return fail_errno(error, "read the source of %s", path);
	return S_ISDIR(status.st_mode) ? send_folder(remote, fd, path, position, error)
				       : send_file(remote, fd, &status, path, error);
}

int transfer_up(const struct remote *remote, int fd, const char *path, struct error *error)
{
	g_autofree char *self = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *top = g_file_read_link(self, NULL);
	return send_open(remote, fd, path, (struct position){ top ?: self }, error);
}

static int write_piece(void *context, const void *data, size_t size, struct error *error)
{
	int fd = *(int *)context;
	if (fd == STDOUT_FILENO)
		return print_bytes(data, size, error);
	return write_all(fd, data, size) < 0 ? fail_errno(error, "write the copy") : 0;
}

int transfer_down_to_fd(const struct remote *remote, const char *path, int fd, struct error *error)
{
	g_autofree char *query = remote_path("/files?path=", path, "");
	struct http_request request = { .url = query, .sink = write_piece, .context = &fd };
	return remote_done(remote_send(remote, request, NULL, error));
}

/* A name in a folder of ours. */
struct place {
	int folder_fd;
	const char *name;
	struct position position;
};

static int fetch(const struct remote *remote, const json_t *entry, struct place place, struct error *error);

static int fetch_file(const struct remote *remote, const char *path, mode_t mode, struct place place,
		      struct error *error)
{
	struct stat earlier;
	if (fstatat(place.folder_fd, place.name, &earlier, AT_SYMLINK_NOFOLLOW) == 0) {
		/* As for an upload, only a read-only copy replaces a read-only file. */
		if (S_ISREG(earlier.st_mode) && mode & S_IWUSR &&
		    faccessat(place.folder_fd, place.name, W_OK, AT_EACCESS) < 0 && errno == EACCES)
			return fail_errno(error, "write %s", place.name);
		/* The copy of a file that was private stays so. */
		mode &= earlier.st_mode | S_IRWXU;
	}
	g_autofree char *partial = g_strdup_printf(".sandlot-%08x.part", g_random_int());
	cleanup_fd int fd = open_beneath(place.folder_fd, partial, O_WRONLY | O_CREAT | O_EXCL, mode);
	if (fd < 0)
		return fail_errno(error, "create %s", place.name);
	int status = transfer_down_to_fd(remote, path, fd, error);
	if (status == 0 && renameat(place.folder_fd, partial, place.folder_fd, place.name) < 0)
		status = fail_errno(error, "create %s", place.name);
	if (status < 0)
		unlinkat(place.folder_fd, partial, 0);
	return status;
}

static int fetch_link(const json_t *entry, const char *path, struct place place, struct error *error)
{
	g_autoptr(GString) target = member_bytes(entry, "target", "target_base64");
	g_autofree char *text = confine_link(target->str, place.position);
	if (!text)
		return leave_out(path, LEADS_OUT);
	if (replace_with_link(place.folder_fd, place.name, text) < 0)
		return fail_errno(error, "make the link %s", place.name);
	return 0;
}

/* @parent's name is not used. Only the last component of the entry's path counts, and only a plain one. */
static int fetch_listed(const struct remote *remote, const json_t *entry, struct place parent,
			struct error *error)
{
	g_autoptr(GString) path = member_bytes(entry, "path", "path_base64");
	const char *slash = strrchr(path->str, '/');
	const char *name = slash ? slash + 1 : path->str;
	const char *type = member_text(entry, "type");
	if (!name[0] || g_str_equal(name, ".") || g_str_equal(name, ".."))
		return fail(error, ERROR_INVALID, "the server listed \"%s\", which is no name for a file",
			    path->str);
	struct place place = { parent.folder_fd, name, one_deeper(parent.position) };
	if (g_str_equal(type, "symlink"))
		return fetch_link(entry, path->str, place, error);
	if (!g_str_equal(type, "file") && !g_str_equal(type, "directory"))
		return leave_out(path->str, NOT_A_FILE);
	return fetch(remote, entry, place, error);
}

static int fetch_folder(const struct remote *remote, const char *path, struct place place,
			struct error *error)
{
	if (place.position.depth > FILES_MAX_DEPTH)
		return fail(error, ERROR_TOO_LARGE, "folders nest more than %d deep", FILES_MAX_DEPTH);
	g_autofree char *limit = g_strdup_printf("&limit=%d", FILES_MAX_ENTRIES);
	g_autofree char *query = remote_path("/dir?path=", path, limit);
	g_autoptr(json_t) listing = remote_call(remote, "GET", query, NULL, error);
	if (!listing)
		return -1;
	if (json_is_true(json_object_get(listing, "truncated")))
		return fail(error, ERROR_TOO_LARGE, "%s has too many entries to list; pack it with tar first",
			    path);

	bool is_there = mkdirat(place.folder_fd, place.name, 0777) == 0 || errno == EEXIST;
	cleanup_fd int fd =
		is_there ? open_beneath(place.folder_fd, place.name, O_PATH | O_DIRECTORY, 0) : -1;
	if (fd < 0)
		return fail_errno(error, "make the folder %s, where no file or link may stand", place.name);
	const json_t *items = json_object_get(listing, "items");
	for (size_t i = 0; i < json_array_size(items); i++)
		if (fetch_listed(remote, json_array_get(items, i), (struct place){ fd, NULL, place.position },
				 error) < 0)
			return -1;
	return 0;
}

static int fetch(const struct remote *remote, const json_t *entry, struct place place, struct error *error)
{
	g_autoptr(GString) path = member_bytes(entry, "path", "path_base64");
	if (transfer_is_folder(entry))
		return fetch_folder(remote, path->str, place, error);
	/* A link's own mode says nothing of its file. */
	mode_t mode =
		json_object_get(entry, "target") ? DEFFILEMODE : strtoul(member_text(entry, "mode"), NULL, 8);
	return fetch_file(remote, path->str, mode & ACCESSPERMS, place, error);
}

int transfer_down(const struct remote *remote, const json_t *entry, int folder_fd, const char *target,
		  struct error *error)
{
	g_autofree char *name = g_path_get_basename(target);
	cleanup_fd int parent_fd = open_parent_beneath(folder_fd, target);
	if (parent_fd < 0 || g_str_equal(name, ".."))
		return fail(error, ERROR_INVALID, "%s cannot be made inside the destination", target);
	g_autoptr(GString) source = member_bytes(entry, "path", "path_base64");
	g_autofree char *top = g_canonicalize_filename(source->str, "/");
	return fetch(remote, entry, (struct place){ parent_fd, name, { top } }, error);
}
