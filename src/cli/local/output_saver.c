#include "cli/local/output_saver.h"

#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/layout.h"
#include "base/tree.h"
#include "cli/common/beneath.h"
#include "cli/common/print.h"
#include "cli/common/symlinks.h"

enum {
	NAMED_IN_WARNING = 3
};

int output_saver_open(struct output_saver *saver, const char *folder, const GArray *mounts,
		      struct error *error)
{
	*saver = (struct output_saver){ .folder = folder, .folder_fd = -1, .mounts = mounts };
	if (!folder)
		return 0;
	if (g_mkdir_with_parents(folder, 0777) == 0 && access(folder, W_OK | X_OK) == 0)
		saver->folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return saver->folder_fd < 0 ? fail_errno(error, "--output %s", folder) : 0;
}

/* Replaces what is there, whatever it is, without writing through it. */
static int create_beneath(int folder_fd, const char *path, mode_t mode)
{
	g_autofree char *name = g_path_get_basename(path);
	cleanup_fd int parent_fd = open_parent_beneath(folder_fd, path);
	if (parent_fd < 0 || (unlinkat(parent_fd, name, 0) < 0 && errno != ENOENT))
		return -1;
	return open_beneath(parent_fd, name, O_WRONLY | O_CREAT | O_EXCL, mode);
}

/* Holes stay holes, or a sparse file could fill the host's disk past the sandbox's limit. */
static int copy_content(int source_fd, int copy_fd, off_t size)
{
	for (off_t at = 0; (at = lseek(source_fd, at, SEEK_DATA)) >= 0 && at < size;) {
		off_t end = lseek(source_fd, at, SEEK_HOLE);
		ssize_t sent = lseek(copy_fd, at, SEEK_SET) < 0
				       ? -1
				       : sendfile(copy_fd, source_fd, &at, (size_t)(end - at));
		if (sent < 0)
			return -1;
		if (sent == 0)
			break;
	}
	return ftruncate(copy_fd, size);
}

int output_saver_save_link(struct output_saver *saver, const char *top, const char *path, const char *target)
{
	struct tree_position position = { top, 1 };
	for (const char *at = path; *at; at++)
		position.depth += *at == '/';
	/* A component such as "." would be counted as a folder, and let the link climb one level too far. */
	g_autofree char *given = g_strconcat("/", path, NULL);
	g_autofree char *plain = g_canonicalize_filename(given, NULL);
	bool is_plain = path[0] != '/' && g_str_equal(given, plain);
	g_autofree char *text = is_plain ? confine_link(target, position) : NULL;
	if (!text) {
		saver->skipped_links++;
		return 0;
	}
	g_autofree char *name = g_path_get_basename(path);
	cleanup_fd int parent_fd = open_parent_beneath(saver->folder_fd, path);
	return parent_fd < 0 ? -1 : replace_with_link(parent_fd, name, text);
}

struct copy_state {
	struct output_saver *saver;
	const struct inventory *before;
	const char *workdir; /* as box_open_outputs gives it */
	struct stat folder;
	uint64_t room_bytes;
	struct error *error;
	bool failed;
};

static int copy_file(struct copy_state *copy, const struct tree_entry *entry)
{
	struct stat status;
	cleanup_fd int source_fd =
		open_beneath(entry->parent_fd, entry->name, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
	if (source_fd < 0 || fstat(source_fd, &status) < 0)
		return -1;
	if (!S_ISREG(status.st_mode))
		return 0;
	/* Hard links take no room inside, but each becomes a copy. */
	uint64_t bytes = (uint64_t)status.st_blocks * 512;
	errno = EDQUOT;
	if (bytes > copy->room_bytes)
		return -1;
	copy->room_bytes -= bytes;
	cleanup_fd int copy_fd =
		create_beneath(copy->saver->folder_fd, entry->path, status.st_mode & S_IXUSR ? 0777 : 0666);
	return copy_fd < 0 ? -1 : copy_content(source_fd, copy_fd, status.st_size);
}

static int copy_link(const struct copy_state *copy, const struct tree_entry *entry)
{
	char target[PATH_MAX] = "";
	if (readlinkat(entry->parent_fd, entry->name, target, sizeof(target) - 1) < 0)
		return -1;
	return output_saver_save_link(copy->saver, copy->workdir ?: SANDBOX_WORKSPACE, entry->path, target);
}

/*
 * From outside the sandbox a mount point looks like a new, empty file. Its copy could replace the very file
 * that was mounted there.
 */
static bool is_mount_point(const struct output_saver *saver, const char *path)
{
	g_autofree char *inside = g_build_filename(SANDBOX_WORKSPACE, path, NULL);
	for (unsigned i = 0; i < saver->mounts->len; i++)
		if (g_str_equal(inside, g_array_index(saver->mounts, struct host_mount, i).target))
			return true;
	return false;
}

static bool is_skipped(const struct copy_state *copy, const struct tree_entry *entry)
{
	const struct statx *status = &entry->status;
	if (copy->workdir ? (status->stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0
			  : is_mount_point(copy->saver, entry->path))
		return true;
	if (S_ISDIR(status->stx_mode))
		return g_str_equal(entry->name, "__pycache__") ||
		       (status->stx_ino == copy->folder.st_ino &&
			makedev(status->stx_dev_major, status->stx_dev_minor) == copy->folder.st_dev);
	return false;
}

static enum tree_step copy_entry(const struct tree_entry *entry, void *user)
{
	struct copy_state *copy = user;
	const struct statx *status = &entry->status;
	if (is_skipped(copy, entry))
		return TREE_SKIP;
	if (!inventory_has_changed(copy->before, entry))
		return TREE_CONTINUE;

	/* The walk would take a folder that the run has made unreadable for an empty one. */
	bool is_unreadable = S_ISDIR(status->stx_mode) &&
			     faccessat(entry->parent_fd, entry->name, R_OK | X_OK, AT_EACCESS) < 0;
	if (is_unreadable || (S_ISREG(status->stx_mode) && copy_file(copy, entry) < 0) ||
	    (S_ISLNK(status->stx_mode) && copy_link(copy, entry) < 0)) {
		error_set_errno(copy->error, "keep %s in %s", entry->path, copy->saver->folder);
		copy->failed = true;
	}
	return TREE_CONTINUE;
}

int output_saver_save_files(struct output_saver *saver, const struct box_view *view,
			    const struct inventory *before, struct error *error)
{
	if (!saver->folder || !before->files)
		return 0;
	struct copy_state copy = { .saver = saver,
				   .before = before,
				   .room_bytes = 2 * view->spec->limits.disk_bytes,
				   .error = error };
	cleanup_fd int workspace_fd = box_open_outputs(view, &copy.workdir);
	struct stat workspace;
	if (fstat(workspace_fd, &workspace) < 0 || fstat(saver->folder_fd, &copy.folder) < 0 ||
	    faccessat(workspace_fd, ".", R_OK | X_OK, AT_EACCESS) < 0)
		return fail_errno(error, "keep the workspace's files in %s", saver->folder);
	if (workspace.st_dev == copy.folder.st_dev && workspace.st_ino == copy.folder.st_ino)
		return 0;
	if (tree_walk(workspace_fd, ".", copy_entry, &copy) == TREE_TOO_DEEP)
		return fail(error, ERROR_TOO_LARGE, "files more than %d folders deep were not kept",
			    TREE_MAX_DEPTH);
	return copy.failed ? -1 : 0;
}

int output_saver_save_charts(const struct output_saver *saver, const struct run_result *result,
			     struct error *error)
{
	unsigned number = 0;
	for (size_t i = 0; saver->folder && i < json_array_size(result->charts); i++) {
		const char *encoded =
			json_string_value(json_object_get(json_array_get(result->charts, i), "png"));
		size_t size = 0;
		g_autofree unsigned char *png = encoded ? g_base64_decode(encoded, &size) : NULL;
		if (!png)
			continue;
		/* This run, or an earlier one, may have made a file of that name. */
		cleanup_fd int fd = -1;
		do {
			g_autofree char *name = g_strdup_printf("chart-%u.png", ++number);
			fd = open_beneath(saver->folder_fd, name, O_WRONLY | O_CREAT | O_EXCL, 0666);
		} while (fd < 0 && errno == EEXIST);
		if (fd < 0 || write_all(fd, png, size) < 0)
			return fail_errno(error, "keep a chart in %s", saver->folder);
	}
	return 0;
}

void warn_of_dropped(const struct run_result *result, bool files_are_kept)
{
	size_t files = files_are_kept ? 0 : json_array_size(result->files);
	size_t charts = json_array_size(result->charts);
	g_autoptr(GString) list = g_string_new(NULL);
	for (size_t i = 0; i < MIN(files, NAMED_IN_WARNING); i++)
		g_string_append_printf(
			list, "%s%s", i ? ", " : "",
			json_string_value(json_object_get(json_array_get(result->files, i), "path")));
	if (files > NAMED_IN_WARNING)
		g_string_append_printf(list, " and %zu%s more", files - NAMED_IN_WARNING,
				       result->files_truncated ? "+" : "");
	if (charts)
		g_string_append_printf(list, "%s%zu chart%s", files ? ", and " : "", charts,
				       charts > 1 ? "s" : "");
	if (list->len)
		say("not kept: %s. Add --output DIR to keep what a run makes.", list->str);
}
