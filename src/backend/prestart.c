#include "backend/prestart.h"

#include <fcntl.h>

#include "backend/process.h"

int prestart_python(struct box *box, const struct launcher_config *config)
{
	cleanup_pair int sockets[2] = { -1, -1 };
	cleanup_pair int unread[2] = { -1, -1 };
	const struct image *image = box->image;
	if ((image && !image->starts_warm) || frame_pair(sockets) < 0 || pipe2(unread, O_CLOEXEC) < 0)
		return -1;

	g_auto(GStrv) env =
		image ? image_environment(image, config->python_env) : g_strdupv(config->python_env);
	struct job job = {
		.tag = box_new_tag(box),
		.argv = (char *[]){ image ? image->python : (char *)config->python,
				    SANDBOX_RUNTIME "/python/main.py", "warm", "prestarted", NULL },
		.env = env,
		.cwd = "/",
		.script_name = "",
		.has_driver_socket = true,
	};
	struct frame_fds fds = { 3, { unread[1], unread[1], sockets[1] } };
	cleanup_process struct process process = PROCESS_INIT;
	if (process_spawn(box, &job, &fds, 0, &process, &(struct error){ 0 }) < 0)
		return -1;
	/* Python needs no watching: it exits when its socket is closed. */
	process_send_action(&process, RUN_ACTION_RELEASE, 0);
	return steal_fd(&sockets[0]);
}
