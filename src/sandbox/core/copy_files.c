/* Copying a sandbox's files, for a snapshot or a fork. */
#include <fcntl.h>

#include "base/cleanup.h"
#include "sandbox/core/state.h"

int sandbox_copy_files(struct sandbox *sandbox, struct staging_dir *staging, const char *inner,
		       struct error *error)
{
	cleanup_operation_lock struct sandbox *held = operation_lock_take(sandbox);
	cleanup_cancellation struct cancellation cancellation = { 0 };
	if (cancellation_begin(&cancellation, sandbox, error) < 0 ||
	    staging_dir_open(staging, sandbox->registry->engine, error) < 0)
		return -1;
	g_autofree char *folder = sandbox_folder(sandbox);
	cleanup_fd int folder_fd = open(folder, O_DIRECTORY | O_CLOEXEC);
	if (folder_fd < 0)
		return fail_errno(error, "open the files of sandbox %s", sandbox->id);

	bool running = sandbox->record.state == SANDBOX_RUNNING;
	if (running)
		instance_save_remote_files(sandbox);
	if (running && instance_freeze(sandbox, error) < 0)
		return -1;
	int status = staging_dir_fill(staging, inner, folder_fd, sandbox->record.spec->limits.disk_bytes,
				      cancellation.fd, error);
	if (running)
		box_thaw(&sandbox->freeze);
	sandbox_touch(sandbox);
	return status < 0 ? cancellation_explain(&cancellation, error) : 0;
}
