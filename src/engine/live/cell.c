/*
 * Each cell is a watch on the interpreter, which gives it a new tag, so stopping a cell reaches only what was
 * born in it. A stop is an interrupt, then after a grace a kill. When the interpreter dies, for that or any
 * other reason, its standby takes over if it has one; otherwise the next cell starts a new interpreter.
 */
#include "engine/live/cell.h"
#include "engine/files/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "backend/files.h"
#include "base/clock.h"
#include "base/layout.h"
#include "engine/live/dialect.h"

enum {
	START_PATIENCE_MS = 30000,
	TAKEOVER_PATIENCE_MS = 5000,
	NUDGE_MS = 100,
	GRACE_NUDGES = 10,
	KILL_GRACE_MS = 5000,
	LAST_READS = 64
};

struct cell {
	struct interpreter *interpreter;
	struct run *run;
	struct run_io io;
	struct relay relay;
	struct process watch;
	const char *loss; /* when the state was lost or restored, for the hint */

	bool ready;
	bool done;
	pid_t standby_pid; /* once it has taken over */

	int64_t deadline_us;
	enum outcome stopped_as; /* OUTCOME_OK while nobody has stopped it */
	int nudges;
	bool interrupt_heard; /* a driver ignores one that comes before it has read the cell */
	bool killed;
};

char *cell_resolve_folder(const struct site *site, const char *path, struct error *error)
{
	g_autofree char *folder = site_resolve(site, path);
	struct file_info info;
	if (box_stat(site->box, folder, &info, error) < 0) {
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

static int64_t count_in(const json_t *event, const char *name)
{
	return CLAMP(json_integer_value(json_object_get(event, name)), 0, INT64_MAX / 1000);
}

static void take_done(struct cell *cell, const json_t *event)
{
	struct run_result *result = cell->run->result;
	cell->done = true;
	result->exit_code = (int)(json_integer_value(json_object_get(event, "exit_code")) & 0xff);
	result->outcome = result->exit_code ? OUTCOME_ERROR : OUTCOME_OK;
	result->cpu_us = (uint64_t)count_in(event, "cpu_ms") * 1000;
	result->peak_memory_bytes = (uint64_t)count_in(event, "peak_memory_bytes");

	const char *cwd = json_string_value(json_object_get(event, "cwd"));
	if (cwd && cwd[0] == '/') {
		g_free(result->cwd);
		result->cwd = g_strndup(cwd, PATH_MAX);
	}
}

/* Returns whether the driver had sent anything. */
static bool take_events(struct cell *cell)
{
	struct driver *driver = cell->interpreter->driver;
	struct run_result *result = cell->run->result;
	if (!driver_receive(driver))
		return false;
	size_t size;
	for (json_t *event; (event = driver_next_event(driver, &size)); json_decref(event)) {
		const char *type = json_string_value(json_object_get(event, "type"));
		if (g_str_equal(type, "ready")) {
			cell->ready = true;
		} else if (g_str_equal(type, "restored")) {
			cell->standby_pid = (pid_t)MIN(count_in(event, "pid"), INT32_MAX);
			result->restored_cell = count_in(event, "cell");
		} else if (!g_str_equal(type, "done")) {
			run_take_event(cell->run, event, size);
		} else if (result->started && count_in(event, "cell") == result->cell) {
			take_done(cell, event);
		}
	}
	return true;
}

static void attach(struct cell *cell)
{
	struct driver *driver = cell->interpreter->driver;
	cell->relay = relay_new(&cell->io, cell->run->result, driver->output_fds, -1, NULL);
	backlog_suspend(driver->backlog, &cell->relay);
}

static void detach(struct cell *cell)
{
	relay_clear(&cell->relay);
	relay_flush(&cell->relay);
	backlog_resume(cell->interpreter->driver->backlog);
}

/* Jobs that outlive the interpreter must not die of a closed pipe. */
static void discard_driver(struct cell *cell)
{
	struct driver *driver = cell->interpreter->driver;
	detach(cell);
	box_drain(cell->run->site->box, driver->output_fds[STREAM_STDOUT]);
	box_drain(cell->run->site->box, driver->output_fds[STREAM_STDERR]);
	g_clear_pointer(&cell->interpreter->driver, driver_free);
}

/* Whether the standby has taken over, and is now the driver's interpreter. */
static bool adopt_standby(struct cell *cell)
{
	struct driver *driver = cell->interpreter->driver;
	if (!cell->interpreter->language->has_standby || cell->interpreter->ending)
		return false;
	int64_t deadline_us = deadline_after_ms(TAKEOVER_PATIENCE_MS);
	while (!driver->socket_ended && clock_now_us() < deadline_us) {
		/* There may have been several deaths since the last cell. */
		struct steer steer;
		if (take_events(cell))
			continue;
		struct error error;
		cleanup_process struct process standby = PROCESS_INIT;
		pid_t pid = cell->standby_pid;
		cell->standby_pid = 0;
		if (pid && process_watch(cell->run->site->box, pid, 0, &standby, &error) == 0) {
			process_clear(&driver->interpreter);
			driver->interpreter = standby;
			standby = (struct process)PROCESS_INIT;
			driver->env_in_doubt = true;
			/* It may have read a part of a request. */
			send(driver->socket_fd, "\n", 1, MSG_NOSIGNAL);
			return true;
		}
		if (!driver->socket_ended &&
		    relay_wait(&cell->relay, &driver->socket_fd, 1, deadline_us, &steer) == RELAY_STEERED &&
		    !cell->stopped_as && !cell->run->result->started)
			cell->stopped_as = OUTCOME_CANCELLED;
	}
	return false;
}

static void recover(struct cell *cell, const char *when)
{
	struct run_result *result = cell->run->result;
	relay_clear(&cell->relay);
	bool restored = adopt_standby(cell);
	if (!restored)
		discard_driver(cell);
	if (!restored || result->state != STATE_LOST) {
		result->state = restored ? STATE_RESTORED : STATE_LOST;
		cell->loss = when;
	}
}

static void kill_cell(struct cell *cell, const struct process *process)
{
	if (cell->interpreter->ending)
		process_order(process, ORDER_SIGNAL_GROUP, SIGKILL);
	process_order(process, ORDER_KILL, 0);
	cell->killed = true;
	cell->deadline_us = deadline_after_ms(KILL_GRACE_MS);
}

/* The next step in stopping the cell. */
static void nudge(struct cell *cell, const struct process *process)
{
	const struct dialect *dialect = dialect_of(cell->interpreter->language);
	if (cell->nudges == GRACE_NUDGES || !cell->ready || cell->interpreter->ending) {
		kill_cell(cell, process);
		return;
	}
	cell->nudges++;
	if (!cell->interrupt_heard || dialect->repeats_interrupt) {
		cell->interrupt_heard = driver_has_read_all(cell->interpreter->driver);
		process_order(process, ORDER_SIGNAL, dialect->interrupt_signal);
		process_order(process, ORDER_SIGNAL_CHILDREN, SIGKILL);
	}
	cell->deadline_us = deadline_after_ms(NUDGE_MS);
}

static void cancel(struct cell *cell)
{
	if (cell->stopped_as)
		return;
	cell->stopped_as = OUTCOME_CANCELLED;
	cell->deadline_us = clock_now_us();
}

/* Returns 1 once *@goal holds, 0 if @process ended first, or -1 if the guest has failed. */
static int follow(struct cell *cell, const struct process *process, const bool *goal, struct error *error)
{
	enum {
		AT_EXIT,
		AT_INTERRUPT,
		AT_SOCKET
	};
	struct interpreter *interpreter = cell->interpreter;
	while (!*goal) {
		const struct driver *driver = interpreter->driver;
		int watched[] = { process->channel_fd, interpreter->interrupt_fd,
				  driver->socket_ended ? -1 : driver->socket_fd };
		struct steer steer;
		int event = relay_wait(&cell->relay, watched, LENGTH(watched), cell->deadline_us, &steer);
		if (event == AT_EXIT) {
			for (int reads = 0; reads < LAST_READS && take_events(cell); reads++)
				continue;
			return *goal;
		}
		if (event == AT_SOCKET)
			take_events(cell);
		else if (event == AT_INTERRUPT)
			eventfd_read(interpreter->interrupt_fd, &(eventfd_t){ 0 });
		if (event == AT_INTERRUPT || (event == RELAY_STEERED && steer.kind != STEER_RESIZE))
			cancel(cell);

		/* By the clock, since a stream of events would hide the relay's deadline. */
		if (*goal || clock_now_us() < cell->deadline_us)
			continue;
		if (cell->killed) {
			box_ops(cell->run->site->box)->end(cell->run->site->box);
			return fail(error, ERROR_UNAVAILABLE, "the sandbox does not answer");
		}
		if (!cell->stopped_as)
			cell->stopped_as = OUTCOME_TIMEOUT;
		nudge(cell, process);
	}
	return 1;
}

static int take_death(struct cell *cell, const struct process *process, struct error *error)
{
	struct notice notice;
	if (process_read_exit(process, &notice, error) < 0)
		return -1;
	result_set_status(cell->run->result, notice.wait_status);
	cell->run->result->peak_memory_bytes = notice.peak_memory_bytes;
	if (notice.timed_out && !cell->stopped_as)
		cell->stopped_as = OUTCOME_TIMEOUT;
	if (cell->stopped_as)
		process_sweep(cell->run->site->box, process);
	recover(cell, cell->stopped_as ? "had to be killed" : "ended during this run");
	return 0;
}

/* Returns 1 once there is an interpreter; or 0 if it died as it started, which is then the cell's result. */
static int start_interpreter(struct cell *cell, struct error *error)
{
	struct interpreter *interpreter = cell->interpreter;
	interpreter->driver = driver_start(cell->run, interpreter->language, interpreter->cwd, error);
	/* An earlier cell may have removed the folder that it was in. */
	if (!interpreter->driver && error->kind == ERROR_INVALID)
		interpreter->driver =
			driver_start(cell->run, interpreter->language, SANDBOX_WORKSPACE, error);
	if (!interpreter->driver)
		return -1;
	attach(cell);
	cell->ready = false;
	cell->deadline_us = deadline_after_ms(START_PATIENCE_MS);
	int status = follow(cell, &interpreter->driver->interpreter, &cell->ready, error);
	if (status > 0 && !cell->killed)
		return 1;
	if (status > 0)
		discard_driver(cell);
	return status == 0 ? take_death(cell, &interpreter->driver->interpreter, error) : MIN(status, 0);
}

/* Returns as start_interpreter does. */
static int watch_interpreter(struct cell *cell, struct error *error)
{
	struct interpreter *interpreter = cell->interpreter;
	/* The guest's deadline is for when a slow caller keeps this thread from ours. */
	int64_t timeout_ms = run_request_timeout_ms(cell->run->request);
	int64_t backstop_ms = timeout_ms ? timeout_ms + 2L * GRACE_NUDGES * NUDGE_MS : 0;
	for (int tries = 0; tries < 2; tries++) {
		if (interpreter->driver && (tries > 0 || driver_has_died(interpreter->driver)))
			recover(cell, "had died before this run");
		int status = interpreter->driver ? 1 : start_interpreter(cell, error);
		if (status <= 0)
			return status;
		process_clear(&cell->watch);
		if (process_watch(cell->run->site->box, interpreter->driver->interpreter.pid, backstop_ms,
				  &cell->watch, error) == 0)
			return 1;
	}
	return -1;
}

/* Nearly every request fits the socket at once. The relay writes the rest of one that does not. */
static int send_order(struct cell *cell, const struct cell_order *order, struct error *error)
{
	int socket_fd = cell->interpreter->driver->socket_fd;
	g_autoptr(GBytes) line =
		g_string_free_to_bytes(dialect_of(cell->interpreter->language)->encode(order));
	size_t size = g_bytes_get_size(line);
	ssize_t sent = send(socket_fd, g_bytes_get_data(line, NULL), size, MSG_NOSIGNAL);
	size_t offset = sent > 0 ? (size_t)sent : 0;
	if (offset == size)
		return 0;
	cell->relay.pending = g_bytes_new_from_bytes(line, offset, size - offset);
	cell->relay.input_fd = fcntl(socket_fd, F_DUPFD_CLOEXEC, 0);
	return cell->relay.input_fd < 0 ? fail_errno(error, "send the cell") : 0;
}

static int run_cell(struct cell *cell, struct cell_order *order, struct error *error)
{
	struct run *run = cell->run;
	int status = watch_interpreter(cell, error);
	if (status <= 0)
		return status;
	if (cell->stopped_as) {
		process_order(&cell->watch, ORDER_RELEASE, 0);
		return 0;
	}

	order->number = run->result->cell = ++cell->interpreter->cells;
	order->pid = cell->watch.pid;
	g_autoptr(json_t) env_changes = driver_take_env_changes(cell->interpreter->driver, run->site);
	order->env_changes = env_changes;
	run->method = cell->interpreter->driver->warm ? "warm" : "cold";
	run->result->started = true;
	if (send_order(cell, order, error) < 0)
		return -1;
	if (run->io->on_start)
		run->io->on_start(run->io->user, order->pid);
	cell->deadline_us = deadline_after_ms(run_request_timeout_ms(run->request));

	/* Once the kill is on its way, a late `done` does not save the interpreter. */
	status = follow(cell, &cell->watch, &cell->done, error);
	if (status > 0 && cell->killed)
		status = follow(cell, &cell->watch, &(bool){ false }, error);
	if (status <= 0)
		return status < 0 ? -1 : take_death(cell, &cell->watch, error);
	if (cell->nudges > 0)
		process_order(&cell->watch, ORDER_SIGNAL_CHILDREN, SIGKILL);
	process_order(&cell->watch, ORDER_RELEASE, 0);
	return 0;
}

static int execute_cell(struct run *run, void *user, struct error *error)
{
	struct cell *cell = user;
	struct interpreter *interpreter = cell->interpreter;
	const struct run_request *request = run->request;
	g_autofree char *cwd = request->cwd ? cell_resolve_folder(run->site, request->cwd, error) : NULL;
	if (request->cwd && !cwd)
		return -1;
	g_autofree char *stdin_path =
		request->input ? g_strdup_printf(SANDBOX_CODE "/%u.stdin", box_new_tag(run->site->box))
			       : NULL;
	if (stdin_path &&
	    files_write(run->site, stdin_path, FILES_DEFAULT_MODE, request->input, NULL, error) < 0)
		return fail_context(error, "`stdin`");
	g_free(run->result->cwd);
	run->result->cwd = g_strdup(cwd ? cwd : interpreter->cwd);

	if (interpreter->driver)
		attach(cell);
	int status =
		run_cell(cell, &(struct cell_order){ request, .cwd = cwd, .stdin_path = stdin_path }, error);
	process_clear(&cell->watch);
	if (status < 0 && interpreter->driver) {
		discard_driver(cell);
		run->result->state = STATE_LOST;
		cell->loss = "was lost with its sandbox";
	} else if (interpreter->driver) {
		detach(cell);
	}
	if (cell->done && !cwd) {
		g_free(interpreter->cwd);
		interpreter->cwd = g_strdup(run->result->cwd);
	}
	if (cell->stopped_as) {
		run->result->outcome = cell->stopped_as;
		run->result->exit_code = -1;
		run->result->signal = 0;
	}
	return status;
}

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
			     .watch = PROCESS_INIT, .ready = true, .loss = interpreter->untold_loss };
	/* The relay's input is the driver's socket, which is not for the caller to write to. */
	cell.io.input_fd = -1;
	cell.io.on_terminal = false;
	result->state = cell.loss ? STATE_LOST : STATE_KEPT;
	if (dialect_of(interpreter->language)->check(run->request, error) < 0 ||
	    run_perform(run, execute_cell, &cell, error) < 0) {
		interpreter->untold_loss = result->state == STATE_LOST ? cell.loss : NULL;
		return -1;
	}
	interpreter->untold_loss = NULL;

	if (result->state != STATE_KEPT) {
		g_autofree char *cause = result->hint;
		g_autofree char *effect = describe_state(&cell);
		result->hint = cause ? g_strjoin(" ", cause, effect, NULL) : g_steal_pointer(&effect);
	}
	return 0;
}
