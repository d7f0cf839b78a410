/*
 * For each cell, the guest watches the interpreter (process_watch) and gives it a new tag. So stopping a cell
 * kills only the processes that the cell started.
 */
#include "engine/interpreter/cell.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "backend/files.h"
#include "base/layout.h"
#include "engine/box/files/files.h"
#include "engine/interpreter/cell_encoding.h"
#include "engine/interpreter/cell_follow.h"
#include "engine/interpreter/cell_interpreter.h"
#include "engine/interpreter/timeout_watch.h"
#include "engine/run/perform.h"

char *cell_resolve_folder(const struct box_view *view, const char *path, struct error *error)
{
	g_autofree char *folder = box_resolve_path(view, path);
	struct file_info info;
	if (box_stat(view->box, folder, &info, error) < 0) {
		if (error->number)
			error_set(error, ERROR_INVALID, "cwd %s: %s", folder, g_strerror(error->number));
		return NULL;
	}
	if (!S_ISDIR(info.mode)) {
		error_set(error, ERROR_INVALID, "cwd %s: %s", folder, g_strerror(ENOTDIR));
		return NULL;
	}
	return g_steal_pointer(&folder);
}

/* Nearly every request fits the socket at once. The relay writes the rest of one that does not. */
static int send_cell(struct cell *cell, const struct cell_params *params, struct error *error)
{
	int socket_fd = cell->interpreter->driver->socket_fd;
	g_autoptr(GBytes) line =
		g_string_free_to_bytes(cell_encoding_of(cell->interpreter->language)->encode(params));
	size_t size = g_bytes_get_size(line);
	ssize_t sent = send(socket_fd, g_bytes_get_data(line, NULL), size, MSG_NOSIGNAL);
	size_t offset = sent > 0 ? (size_t)sent : 0;
	if (offset == size)
		return 0;
	cell->relay.pending = g_bytes_new_from_bytes(line, offset, size - offset);
	cell->relay.input_fd = fcntl(socket_fd, F_DUPFD_CLOEXEC, 0);
	return cell->relay.input_fd < 0 ? fail_errno(error, "send the cell") : 0;
}

/*
 * Has the launcher mark the standby to be killed first at the memory limit. The launcher's own polling would
 * do that too late for a cell that starts close to the limit.
 */
static void rank_standby(const struct box_view *view, const struct interpreter *interpreter)
{
	struct driver *driver = interpreter->driver;
	uint64_t small_bytes = driver->standby_is_ranked ? limits_standby_watch_bytes(&view->spec->limits)
							 : limits_standby_bytes(&view->spec->limits);
	if (!driver->has_standby || !box_ops(view->box)->rank_standbys ||
	    driver->peak_memory_bytes <= small_bytes)
		return;
	box_ops(view->box)->rank_standbys(view->box);
	driver->standby_is_ranked = true;
}

static int run_cell(struct cell *cell, struct cell_params *params, struct timeout_watch *timeout_watch,
		    struct error *error)
{
	struct run *run = cell->run;
	int status = cell_watch_interpreter(cell, error);
	if (status <= 0)
		return status;
	if (cell->stopped_as) {
		process_send_action(&cell->watch, RUN_ACTION_RELEASE, 0);
		return 0;
	}

	rank_standby(run->view, cell->interpreter);
	params->number = run->result->cell = ++cell->interpreter->cells;
	params->pid = cell->watch.pid;
	g_autoptr(json_t) env_changes = driver_take_env_changes(cell->interpreter->driver, run->view);
	params->env_changes = env_changes;
	run->method = cell->interpreter->driver->warm ? "warm" : "cold";
	run->result->started = true;
	if (send_cell(cell, params, error) < 0)
		return -1;
	if (run->io->on_start)
		run->io->on_start(run->io->user, params->pid);
	cell->deadline_us = box_deadline_after_ms(cell->run->view->box, run_request_timeout_ms(run->request));
	timeout_watch_begin(timeout_watch, run->view->box, run->io, cell->deadline_us);

	/* Once the kill is on its way, a late `done` does not save the interpreter. */
	status = cell_follow(cell, &cell->watch, &cell->done, error);
	if (status > 0 && cell->killed)
		status = cell_follow(cell, &cell->watch, &(bool){ false }, error);
	if (status <= 0)
		return status < 0 ? -1 : cell_handle_exit(cell, &cell->watch, error);
	cell->interpreter->driver->peak_memory_bytes = run->result->peak_memory_bytes;
	if (cell->stop_steps > 0)
		process_send_action(&cell->watch, RUN_ACTION_SIGNAL_CHILDREN, SIGKILL);
	process_send_action(&cell->watch, RUN_ACTION_RELEASE, 0);
	return 0;
}

/*
 * A live shell cannot be handed a descriptor, but it can open one that another process holds. So the caller's
 * pipe goes to a process that only waits, until *@holder is cleared. Returns the path to open; or NULL.
 */
static char *share_input_pipe(const struct run *run, struct process *holder, struct error *error)
{
	int pipe_fd = run->io->input_fd;
	if (fchmod(pipe_fd, 0444) < 0) {
		error_set_errno(error, "set up the command's input");
		return NULL;
	}
	struct job job = { .tag = box_new_tag(run->view->box),
			   .argv = (char *[]){ "sh", "-c", "echo; exec sleep 2147483647", NULL },
			   .env = (char *[]){ "PATH=/usr/bin:/bin", NULL },
			   .cwd = "/",
			   .script_name = "",
			   .has_stdin = true };
	cleanup_pair int ready_pipe[2] = { -1, -1 };
	if (relay_pipe(PIPE_FROM_SANDBOX, &ready_pipe[0], &ready_pipe[1], error) < 0 ||
	    process_spawn(run->view->box, &job,
			  &(struct frame_fds){ 3, { ready_pipe[1], ready_pipe[1], pipe_fd } }, 0, holder,
			  error) < 0)
		return NULL;
	/* Until it has executed its program, its descriptors are closed to others, as the guest's are. */
	close_fd(&ready_pipe[1]);
	poll(&(struct pollfd){ .fd = ready_pipe[0], .events = POLLIN }, 1, GUEST_TIMEOUT_MS);
	return g_strdup_printf("/proc/%d/fd/0", holder->pid);
}

static int execute_cell(struct run *run, void *user, struct error *error)
{
	struct cell *cell = user;
	struct interpreter *interpreter = cell->interpreter;
	const struct run_request *request = run->request;
	g_autofree char *cwd = request->cwd ? cell_resolve_folder(run->view, request->cwd, error) : NULL;
	if (request->cwd && !cwd)
		return -1;
	g_autofree char *stdin_path =
		request->input ? g_strdup_printf(SANDBOX_CODE "/%u.stdin", box_new_tag(run->view->box))
			       : NULL;
	if (stdin_path &&
	    files_write(run->view, stdin_path, FILES_DEFAULT_MODE, request->input, NULL, error) < 0)
		return fail_context(error, "`stdin`");
	cleanup_process struct process holder = PROCESS_INIT;
	if (!stdin_path && request->shell && run->io->input_fd >= 0) {
		stdin_path = share_input_pipe(run, &holder, error);
		if (!stdin_path)
			return -1;
	}
	g_free(run->result->cwd);
	run->result->cwd = g_strdup(cwd ? cwd : interpreter->cwd);

	cell->done = false;
	if (interpreter->driver)
		cell_attach(cell);
	/* The watch also covers the last of the output, which is sent while the context is still busy. */
	cleanup_timeout_watch struct timeout_watch timeout_watch = { 0 };
	int status = run_cell(cell, &(struct cell_params){ request, .cwd = cwd, .stdin_path = stdin_path },
			      &timeout_watch, error);
	process_clear(&cell->watch);
	if (status < 0 && interpreter->driver) {
		cell_discard_driver(cell);
		run->result->state = STATE_LOST;
		cell->loss = "was lost with its sandbox";
	} else if (interpreter->driver) {
		cell_detach(cell);
	}
	if (cell->done && !cwd) {
		g_free(interpreter->cwd);
		interpreter->cwd = g_strdup(run->result->cwd);
	}
	if (cell->stopped_as) {
		run->result->outcome = cell->stopped_as;
		run->result->exit_code = -1;
		run->result->signal = 0;
	} else if (status == 0 && !run->result->started) {
		run->failed_driver = interpreter->language;
		cell->loss = "could not start";
	}
	return status;
}

/* For the hint, when the state was not kept. */
static char *describe_state(const struct cell *cell)
{
	const struct run_result *result = cell->run->result;
	if (result->state == STATE_LOST && cell->interpreter->language == LANGUAGE_BASH)
		return g_strdup_printf(
			"The shell %s, so its variables and functions are gone; a new one takes "
			"its place.",
			cell->loss);
	if (result->state == STATE_LOST)
		return g_strdup_printf("The interpreter %s, so its variables are gone; run the earlier cells "
				       "again.",
				       cell->loss);
	if (result->restored_cell == 0)
		return g_strdup_printf(
			"The interpreter %s and went back to how it was before its first cell.", cell->loss);
	return g_strdup_printf("The interpreter %s and went back to how it was after cell %" PRId64
			       "; what later cells did to its variables is undone.",
			       cell->loss, result->restored_cell);
}

int cell_perform(struct interpreter *interpreter, struct run *run, struct error *error)
{
	struct run_result *result = run->result;
	struct cell cell = { interpreter,           run,           *run->io,
			     .watch = PROCESS_INIT, .ready = true, .loss = interpreter->unreported_loss };
	/* The relay's input is the driver's socket, which is not for the caller to write to. */
	cell.io.input_fd = -1;
	cell.io.on_terminal = false;
	result->state = cell.loss ? STATE_LOST : STATE_KEPT;
	bool failed = cell_encoding_of(interpreter->language)->check(run->request, error) < 0 ||
		      run_perform(run, execute_cell, &cell, error) < 0;
	g_autofree char *losses = cell.standby_losses;
	if (failed) {
		interpreter->unreported_loss = result->state == STATE_LOST ? cell.loss : NULL;
		return -1;
	}
	interpreter->unreported_loss = NULL;

	if (result->state != STATE_KEPT) {
		g_autofree char *cause = result->hint;
		g_autofree char *effect = describe_state(&cell);
		result->hint = cause ? g_strjoin(" ", cause, effect, NULL) : g_steal_pointer(&effect);
	}
	if (result->state == STATE_RESTORED && losses) {
		g_autofree char *rest = result->hint;
		result->hint = g_strdup_printf("%s Not restored: %s.", rest, losses);
	}
	return 0;
}
