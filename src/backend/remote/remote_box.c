#include "backend/remote/remote_box.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "backend/freeze.h"
#include "base/clock.h"

enum {
	CAUSE_TIMEOUT_MS = 1000
};

/* Starts near.py in the local box. @pipes gets our ends of its standard input and output. */
static int start_near_end(struct remote_box *remote_box, const char *python, const json_t *settings,
			  int pipes[2], struct error *error)
{
	cleanup_pair int to_near[2] = { -1, -1 };
	cleanup_pair int from_near[2] = { -1, -1 };
	cleanup_pair int control[2] = { -1, -1 };
	cleanup_pair int setup[2] = { -1, -1 };
	cleanup_fd int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (null_fd < 0 || pipe2(to_near, O_CLOEXEC) < 0 || pipe2(from_near, O_CLOEXEC) < 0 ||
	    frame_pair(control) < 0 || frame_pair(setup) < 0 ||
	    frame_send(setup[0], "", 1,
		       &(struct frame_fds){ 2, { control[1], remote_box->local->control_fd } }) < 0)
		return fail_errno(error, "make the link's descriptors");
	/* A large pipe lets output build up during one request to the service, to go in the next. */
	fcntl(from_near[0], F_SETPIPE_SZ, 1 << 20);

	/* With these flags, nothing in the sandbox's own files is imported. */
	cleanup_free char *text = json_dumps(settings, JSON_COMPACT);
	char program[] = SANDBOX_RUNTIME "/remote/near.py";
	struct job job = { .tag = box_new_tag(remote_box->local),
			   .argv = (char *[]){ (char *)python, "-ESB", program, text, NULL },
			   .env = (char *[]){ "LANG=C.UTF-8", NULL },
			   .cwd = "/",
			   .script_name = "",
			   .has_stdin = true,
			   .has_driver_socket = true };
	struct frame_fds fds = { 4, { from_near[1], null_fd, to_near[0], setup[1] } };
	if (process_spawn(remote_box->local, &job, &fds, 0, &remote_box->near, error) < 0)
		return -1;
	remote_box->box.control_fd = steal_fd(&control[0]);
	pipes[0] = steal_fd(&to_near[1]);
	pipes[1] = steal_fd(&from_near[0]);
	return 0;
}

int remote_box_connect(struct remote_box *remote_box, const char *python, const json_t *settings,
		       int64_t timeout_ms, struct error *error)
{
	int pipes[2];
	if (start_near_end(remote_box, python, settings, pipes, error) < 0 ||
	    remote_session_start(remote_box->session, settings, pipes[0], pipes[1], error) < 0)
		return -1;

	struct greeting greeting;
	if (frame_receive_by(remote_box->box.control_fd, &greeting, sizeof(greeting), NULL,
			     deadline_after_ms(2 * timeout_ms)) < 0) {
		if (errno != ETIMEDOUT)
			return fail(error, ERROR_INVALID, "the local copy of its files could not be set up");
		return fail(error, ERROR_TIMEOUT, "the sandbox did not start within %g s",
			    (double)timeout_ms / 500);
	}
	if (greeting.pid)
		return 0;
	*error = greeting.error;
	error_sanitize(error);
	remote_session_check(remote_box->session, error);
	return -1;
}

/* Marks the box as dead, and fails with the reason that the near end left on the control socket. */
static int fail_lost(struct remote_box *remote_box, struct error *error)
{
	struct greeting last_frame;
	int control_fd = remote_box->box.control_fd;
	poll(&(struct pollfd){ control_fd, POLLIN }, 1, CAUSE_TIMEOUT_MS);
	if (recv(control_fd, &last_frame, sizeof(last_frame), MSG_PEEK | MSG_DONTWAIT) == sizeof(last_frame))
		*error = last_frame.error;
	else
		error_set(error, ERROR_UNAVAILABLE, "its files could not be copied");
	error_sanitize(error);
	remote_session_check(remote_box->session, error);

	/* From now on box_is_dead() says so, whatever the near end is doing. */
	shutdown(control_fd, SHUT_RD);
	remote_session_abort(remote_box->session);
	error->kind = ERROR_UNAVAILABLE;
	return fail_context(error, "the sandbox on %s was lost", box_backend_name(&remote_box->box));
}

int remote_box_sync_files(struct box *box, char **note, struct error *error)
{
	struct greeting answer;
	cleanup_fd int channel_fd =
		box_request(box, (struct guest_request){ .op = NEAR_SYNC_FILES }, NULL, error);
	if (channel_fd < 0 ||
	    box_receive(box, channel_fd, &answer, sizeof(answer), NULL, box->start_timeout_ms) < 0 ||
	    !answer.pid)
		return fail_lost((struct remote_box *)box, error);
	error_sanitize(&answer.error);
	*note = answer.error.message[0] ? g_strdup(answer.error.message) : NULL;
	return 0;
}
