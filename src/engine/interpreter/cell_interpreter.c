#include "engine/interpreter/cell_interpreter.h"

#include <sys/socket.h>

#include "base/layout.h"
#include "engine/interpreter/cell_follow.h"

enum {
	START_TIMEOUT_MS = 30000,
	TAKEOVER_TIMEOUT_MS = 5000,
};

void cell_attach(struct cell *cell)
{
	struct driver *driver = cell->interpreter->driver;
	cell->relay = relay_new(&cell->io, cell->run->result, driver->output_fds, -1, NULL);
	backlog_suspend(driver->backlog, &cell->relay);
}

void cell_detach(struct cell *cell)
{
	relay_clear(&cell->relay);
	relay_flush(&cell->relay);
	backlog_resume(cell->interpreter->driver->backlog);
}

/* Jobs that outlive the interpreter must not die of a closed pipe. */
void cell_discard_driver(struct cell *cell)
{
	struct driver *driver = cell->interpreter->driver;
	cell_detach(cell);
	box_drain(cell->run->view->box, driver->output_fds[STREAM_STDOUT]);
	box_drain(cell->run->view->box, driver->output_fds[STREAM_STDERR]);
	g_clear_pointer(&cell->interpreter->driver, driver_free);
}

/* Whether the standby has taken over, and is now the driver's interpreter. */
static bool adopt_standby(struct cell *cell)
{
	struct driver *driver = cell->interpreter->driver;
	if (!cell->interpreter->language->has_standby || cell->interpreter->ending)
		return false;
	int64_t deadline_us = box_deadline_after_ms(cell->run->view->box, TAKEOVER_TIMEOUT_MS);
	while (!driver->socket_ended && box_now_us(cell->run->view->box) < deadline_us) {
		/* There may have been several deaths since the last cell. */
		struct run_control control;
		if (cell_read_events(cell))
			continue;
		struct error error;
		cleanup_process struct process standby = PROCESS_INIT;
		pid_t pid = cell->standby_pid;
		cell->standby_pid = 0;
		if (pid && process_watch(cell->run->view->box, pid, 0, &standby, &error) == 0) {
			process_clear(&driver->interpreter);
			driver->interpreter = standby;
			standby = (struct process)PROCESS_INIT;
			driver->must_resend_env = true;
			/* The dead interpreter may have read part of a request. End that line. */
			send(driver->socket_fd, "\n", 1, MSG_NOSIGNAL);
			return true;
		}
		if (!driver->socket_ended &&
		    relay_wait(&cell->relay, &driver->socket_fd, 1,
			       box_next_check_us(cell->run->view->box, deadline_us),
			       &control) == RELAY_CONTROL &&
		    !cell->stopped_as && !cell->run->result->started)
			cell->stopped_as = OUTCOME_CANCELLED;
	}
	return false;
}

static void recover_interpreter(struct cell *cell, const char *when)
{
	struct run_result *result = cell->run->result;
	relay_clear(&cell->relay);
	bool restored = adopt_standby(cell);
	if (!restored)
		cell_discard_driver(cell);
	if (!restored || result->state != STATE_LOST) {
		result->state = restored ? STATE_RESTORED : STATE_LOST;
		cell->loss = when;
	}
}

int cell_handle_exit(struct cell *cell, const struct process *process, struct error *error)
{
	struct run_status exit_status;
	if (process_read_exit(process, &exit_status, error) < 0)
		return -1;
	result_set_status(cell->run->result, exit_status.wait_status);
	cell->run->result->peak_memory_bytes = exit_status.peak_memory_bytes;
	if (exit_status.timed_out && !cell->stopped_as)
		cell->stopped_as = OUTCOME_TIMEOUT;
	if (cell->stopped_as)
		process_sweep(cell->run->view->box, process);
	recover_interpreter(cell, cell->stopped_as ? "had to be killed" : "ended during this run");
	return 0;
}

/* Returns 1 once there is an interpreter; or 0 if it died as it started, which is then the cell's result. */
static int start_interpreter(struct cell *cell, struct error *error)
{
	struct interpreter *interpreter = cell->interpreter;
	/* An earlier cell may have removed the interpreter's working directory. */
	const char *folders[] = { interpreter->cwd, sandbox_spec_workdir(cell->run->view->spec),
				  SANDBOX_WORKSPACE };
	for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
		interpreter->driver = driver_start(cell->run, interpreter->language, folders[i], error);
		if (interpreter->driver || error->kind != ERROR_INVALID)
			break;
	}
	if (!interpreter->driver)
		return -1;
	cell_attach(cell);
	cell->ready = false;
	cell->deadline_us = box_deadline_after_ms(cell->run->view->box, START_TIMEOUT_MS);
	int status = cell_follow(cell, &interpreter->driver->interpreter, &cell->ready, error);
	if (status > 0 && !cell->killed)
		return 1;
	if (status > 0)
		cell_discard_driver(cell);
	return status == 0 ? cell_handle_exit(cell, &interpreter->driver->interpreter, error)
			   : MIN(status, 0);
}

int cell_watch_interpreter(struct cell *cell, struct error *error)
{
	struct interpreter *interpreter = cell->interpreter;
	/*
	 * The guest gets a later deadline of its own, in case a slow caller keeps this thread from enforcing
	 * the timeout.
	 */
	int64_t timeout_ms = run_request_timeout_ms(cell->run->request);
	int64_t backstop_ms = timeout_ms ? timeout_ms + 2L * MAX_STOP_STEPS * STOP_STEP_MS : 0;
	for (int tries = 0; tries < 2; tries++) {
		if (interpreter->driver && (tries > 0 || driver_has_died(interpreter->driver)))
			recover_interpreter(cell, "had died before this run");
		int status = interpreter->driver ? 1 : start_interpreter(cell, error);
		if (status <= 0)
			return status;
		process_clear(&cell->watch);
		if (process_watch(cell->run->view->box, interpreter->driver->interpreter.pid, backstop_ms,
				  &cell->watch, error) == 0)
			return 1;
	}
	return -1;
}
