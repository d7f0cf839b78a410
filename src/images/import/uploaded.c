#include "images/import/uploaded.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/tree.h"
#include "util/fields.h"

#define CONTEXT_FOLDER "context"
#define CONTAINERFILE "Containerfile"

int uploaded_archive_create(const struct image_staging *staging, char **path, struct error *error)
{
	*path = g_build_filename(staging->path, "upload", NULL);
	int fd = open(*path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return fd < 0 ? fail_errno(error, "write to the state directory") : fd;
}

static int write_file(const struct image_staging *staging, const char *path, mode_t mode, GBytes *content,
		      struct error *error)
{
	size_t size;
	const void *data = g_bytes_get_data(content, &size);
	if (make_parents_at(staging->fd, path, 0755) < 0 ||
	    create_file_at(staging->fd, path, mode, data, size) < 0)
		return fail_errno(error, "write %.200s", path);
	return 0;
}

/* The image keeps these modes, and the builder may be another user. */
static enum tree_step undo_umask(const struct tree_entry *entry, void *user G_GNUC_UNUSED)
{
	fchmodat(entry->parent_fd, entry->name, entry->status.stx_mode & S_IXUSR ? 0755 : 0644, 0);
	return TREE_CONTINUE;
}

/* The folder holds no link, so a path without dots stays inside it. */
static int write_context(const struct image_staging *staging, const struct build_files *files,
			 struct error *error)
{
	if (files->files && !json_is_object(files->files))
		return fail(error, ERROR_INVALID, "`files` must be an object of paths and their contents");
	if (mkdirat(staging->fd, CONTEXT_FOLDER, 0755) < 0)
		return fail_errno(error, "write to the state directory");
	const char *name;
	json_t *value;
	json_object_foreach(files->files, name, value) {
		g_autofree char *path = g_strconcat(CONTEXT_FOLDER "/", name, NULL);
		if (g_regex_match_simple("/(\\.\\.(/|\\z)|/|\\z)", path, G_REGEX_RAW, 0))
			return fail(error, ERROR_INVALID,
				    "`files`: \"%.200s\" is not a relative path within the context", name);
		g_autoptr(GBytes) content = NULL;
		bool is_executable =
			files->executables && g_strv_contains((const char *const *)files->executables, name);
		if (read_content(&(struct field){ .name = "files" }, value, (void *)&content, error) < 0 ||
		    write_file(staging, path, is_executable ? 0755 : 0644, content, error) < 0)
			return -1;
	}
	return write_file(staging, CONTAINERFILE, 0644, files->containerfile, error);
}

json_t *uploaded_build(const char *home, const struct build_files *files, struct image_params params,
		       struct error *error)
{
	cleanup_image_staging struct image_staging staging = IMAGE_STAGING_INIT;
	if (image_staging_open(&staging, home, error) < 0 || write_context(&staging, files, error) < 0)
		return NULL;
	tree_walk(staging.fd, ".", undo_umask, NULL);
	g_autofree char *context = g_build_filename(staging.path, CONTEXT_FOLDER, NULL);
	g_autofree char *containerfile = g_build_filename(staging.path, CONTAINERFILE, NULL);
	params.source = IMAGE_FROM_BUILD;
	params.is_untrusted = true;
	params.from = context;
	params.containerfile = containerfile;
	return images_add(home, &params, error);
}
