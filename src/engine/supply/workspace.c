#include "engine/supply/workspace.h"

#include <fcntl.h>

#include "base/cleanup.h"

static bool has_host_workspace(const GArray *mounts)
{
	for (unsigned i = 0; i < mounts->len; i++)
		if (g_str_equal(g_array_index(mounts, struct host_mount, i).target, SANDBOX_WORKSPACE))
			return true;
	return false;
}

void image_choose_workdir(const GArray *mounts, const struct image *image, struct sandbox_spec *spec)
{
	if (!image || !image->workdir || (spec->workdir && !spec->workdir_is_default) ||
	    has_host_workspace(mounts))
		return;
	g_free(spec->workdir);
	spec->workdir = g_strdup(image->workdir);
}

int image_fill_workspace(const struct engine *engine, struct box *box, const struct limits *limits,
			 struct error *error)
{
	if (!box->image || !box->image->fills_workspace || !box_ops(box)->copy_files ||
	    has_host_workspace(engine->mounts))
		return 0;

	g_autofree char *path = g_build_filename(box->image->root, SANDBOX_WORKSPACE, NULL);
	cleanup_fd int from_fd = open(path, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	cleanup_fd int workspace_fd = box_ops(box)->open_workspace(box);
	cleanup_fd int to_fd = openat(workspace_fd, ".", O_DIRECTORY | O_CLOEXEC);
	if (from_fd < 0 || to_fd < 0)
		return fail_errno(error, "open the image's " SANDBOX_WORKSPACE);
	if (box_ops(box)->copy_files(box->backend, from_fd, to_fd, limits->disk_bytes, engine->interrupt_fd,
				     &(uint64_t){ 0 }, error) < 0)
		return fail_context(error, "copy the image's " SANDBOX_WORKSPACE);
	return 0;
}
