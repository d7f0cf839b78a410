#include "engine/images/workspace.h"

#include <fcntl.h>

#include "base/cleanup.h"

int image_fill_workspace(const struct engine *engine, struct box *box, const struct limits *limits,
			 struct error *error)
{
	if (!box->image || !box->image->fills_workspace || !box_ops(box)->copy_files)
		return 0;
	for (size_t i = 0; i < engine->launcher.mount_count; i++)
		if (g_str_equal(engine->launcher.mounts[i].target, SANDBOX_WORKSPACE))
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
