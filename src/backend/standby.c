#include "backend/standby.h"

#include <fcntl.h>

#include "backend/process.h"

int standby_start(struct box *box, char **base_env)
{
	cleanup_pair int sockets[2] = { -1, -1 };
	cleanup_pair int unread[2] = { -1, -1 };
	if (!box->image->starts_warm || frame_pair(sockets) < 0 || pipe2(unread, O_CLOEXEC) < 0)
		return -1;

	g_auto(GStrv) env = image_environment(box->image, base_env);
	struct job job = {
		.tag = box_new_tag(box),
		.argv = (char *[]){ box->image->python, SANDBOX_RUNTIME "/python/main.py", "warm", "standby",
				    NULL },
		.env = env,
		.cwd = "/",
		.script_name = "",
		.has_driver_socket = true,
	};
	struct frame_fds fds = { 3, { unread[1], unread[1], sockets[1] } };
	cleanup_process struct process process = PROCESS_INIT;
	if (process_spawn(box, &job, &fds, 0, &process, &(struct error){ 0 }) < 0)
		return -1;
	/* It exits when the socket is closed. */
	process_order(&process, ORDER_RELEASE, 0);
	return steal_fd(&sockets[0]);
}
