#include "engine/interpreter/driver.h"

#include <linux/sockios.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

enum {
	READ_BYTES = 64 << 10
};

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83 /* Linux 6.16 */
#endif

static int open_driver_fds(struct driver *driver, struct frame_fds *theirs, struct error *error)
{
	*theirs = (struct frame_fds){ 3, { -1, -1, -1 } };
	for (enum stream stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++)
		if (relay_pipe(PIPE_FROM_SANDBOX, &driver->output_fds[stream], &theirs->fd[stream], error) <
		    0)
			return -1;
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(error, "make a socket for the interpreter");
	driver->socket_fd = pair[0];
	theirs->fd[2] = pair[1];
	/*
	 * Refuse descriptors from the sandbox. Discarding one closes it, and code can make a close block for
	 * as long as it likes.
	 */
	setsockopt(driver->socket_fd, SOL_SOCKET, SO_PASSRIGHTS, &(int){ 0 }, sizeof(int));
	if (ioctl(driver->socket_fd, FIONBIO, &(int){ 1 }) < 0)
		return fail_errno(error, "set up the interpreter's socket");
	return 0;
}

static int launch_driver(struct driver *driver, const struct run *run, const struct language *language,
			 const char *cwd, struct error *error)
{
	const struct box_view *view = run->view;
	cleanup_frame_fds struct frame_fds theirs = { 0 };
	if (open_driver_fds(driver, &theirs, error) < 0)
		return -1;

	char *argv[LENGTH(language->context_command)] = { 0 };
	for (size_t i = 0; language->context_command[i]; i++) {
		const char *word = language->context_command[i];
		argv[i] = (char *)(g_str_equal(word, WORD_PYTHON) ? box_python(view) : word);
	}
	driver->env = box_environment(view, NULL);
	struct launch launch = {
		.job = { .tag = box_new_tag(view->box),
			 .argv = argv,
			 .env = driver->env,
			 .cwd = cwd,
			 .script_name = "",
			 .has_driver_socket = true },
		.fds = theirs,
		.may_start_warm = language->starts_warm,
		.flavour = launch_flavour(view, run->request->code),
	};
	return launch_process(view, &launch, &driver->interpreter, run->result, error);
}

struct driver *driver_start(const struct run *run, const struct language *language, const char *cwd,
			    struct error *error)
{
	struct driver *driver = g_new(struct driver, 1);
	*driver = (struct driver){ .interpreter = PROCESS_INIT,
				   .has_standby = language->has_standby,
				   .socket_fd = -1,
				   .output_fds = { -1, -1 },
				   .env_changes = json_object(),
				   .received = g_string_new(NULL) };
	if (launch_driver(driver, run, language, cwd, error) == 0)
		driver->backlog = backlog_new(driver->output_fds, error);
	if (!driver->backlog) {
		driver_free(driver);
		return NULL;
	}
	driver->warm = driver->interpreter.warm;
	close_fd(&driver->interpreter.job_fd);
	return driver;
}

void driver_free(struct driver *driver)
{
	if (!driver)
		return;
	/*
	 * A driver exits when its socket closes, and after that a signal no longer reaches its process group.
	 * So the kill normally comes first. But a standby must see the socket close first, or it would take
	 * over; such a driver kills its own group.
	 */
	if (driver->has_standby)
		close_fd(&driver->socket_fd);
	process_send_action(&driver->interpreter, RUN_ACTION_SIGNAL_GROUP, SIGKILL);
	close_fd(&driver->socket_fd);
	process_clear(&driver->interpreter);
	backlog_free(driver->backlog);
	close_pair(&driver->output_fds);
	g_string_free(driver->received, TRUE);
	reservation_release(&driver->received_memory);
	g_strfreev(driver->env);
	json_decref(driver->env_changes);
	g_free(driver);
}

static json_t *compare_env(char **before, char **after)
{
	g_autoptr(json_t) old = environment_to_json(before);
	json_t *changes = environment_to_json(after);
	const char *name;
	json_t *value;
	json_object_foreach(old, name, value) {
		const json_t *now = json_object_get(changes, name);
		if (!now)
			json_object_set_new(changes, name, json_null());
		else if (json_equal(now, value))
			json_object_del(changes, name);
	}
	return changes;
}

json_t *driver_take_env_changes(struct driver *driver, const struct box_view *view)
{
	g_auto(GStrv) before = driver->env;
	driver->env = box_environment(view, NULL);
	json_t *changes = NULL;
	if (!g_strv_equal((const char *const *)before, (const char *const *)driver->env)) {
		changes = compare_env(before, driver->env);
		json_object_update(driver->env_changes, changes);
	}
	if (!driver->must_resend_env)
		return changes;
	driver->must_resend_env = false;
	json_decref(changes);
	return json_copy(driver->env_changes);
}

bool driver_has_died(const struct driver *driver)
{
	return poll(&(struct pollfd){ driver->interpreter.channel_fd, POLLIN }, 1, 0) > 0;
}

bool driver_has_read_all(const struct driver *driver)
{
	int unread = 0;
	ioctl(driver->socket_fd, SIOCOUTQ, &unread);
	return unread == 0;
}

bool driver_receive(struct driver *driver)
{
	char bytes[READ_BYTES];
	ssize_t size = read(driver->socket_fd, bytes, sizeof(bytes));
	if (size > 0)
		g_string_append_len(driver->received, bytes, size);
	else if (size == 0 || (errno != EAGAIN && errno != EINTR))
		driver->socket_ended = true;
	return size > 0;
}

/*
 * Keeps only an unfinished line. Returns false if that is too long to keep: its rest will then not parse.
 */
static bool compact(struct driver *driver)
{
	GString *received = driver->received;
	size_t unfinished = received->len - driver->parsed;
	/* A line is copied once before it is parsed. */
	bool fits = unfinished <= REPORT_MAX_BYTES &&
		    reservation_raise(&driver->received_memory, 2 * unfinished, &(struct error){ 0 }) == 0;
	if (!fits)
		driver->parsed = received->len;
	if (driver->parsed > 0) {
		reservation_release(&driver->received_memory);
		driver->received = g_string_new_len(received->str + driver->parsed,
						    (gssize)(received->len - driver->parsed));
		g_string_free(received, TRUE);
	}
	driver->parsed = 0;
	driver->searched = driver->received->len;
	return fits;
}

json_t *driver_next_event(struct driver *driver, size_t *size)
{
	const GString *received = driver->received;
	for (const char *end;
	     (end = memchr(received->str + driver->searched, '\n', received->len - driver->searched));) {
		const char *line = received->str + driver->parsed;
		driver->parsed = driver->searched = (size_t)(end + 1 - received->str);
		/* A shell names its directory in whatever bytes that has. */
		g_autofree char *text = g_utf8_make_valid(line, end - line);
		*size = strlen(text);
		json_t *event = event_parse(text, *size);
		if (event)
			return event;
	}
	*size = 0;
	return compact(driver) ? NULL : event_too_large();
}
