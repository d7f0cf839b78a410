#include "engine/run/exec_process.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "engine/run/saved_script.h"
#include "engine/run/script.h"

/* How long a program has to act on an interrupt, and the guest to carry out a kill. */
enum {
	INTERRUPT_GRACE_MS = 1000,
	KILL_GRACE_MS = 5000
};

/* The host's ends of a process's pipes or terminal, and in @theirs the ends to send to the guest. */
struct run_pipes {
	int output_fds[2];
	int input_fd;
	int announcement_fd;
	const struct language
		*awaited_driver; /* the driver that has yet to announce the code's start, or NULL */
	struct frame_fds theirs;
};

static void run_pipes_clear(struct run_pipes *pipes)
{
	close_pair(&pipes->output_fds);
	close_fd(&pipes->input_fd);
	close_fd(&pipes->announcement_fd);
	frame_fds_close(&pipes->theirs);
}

static int open_terminal(const struct run *run, struct run_pipes *pipes, struct error *error)
{
	int master_fd = box_open_terminal(run->view->box, error);
	if (master_fd < 0)
		return -1;
	pipes->output_fds[STREAM_STDOUT] = master_fd;
	pipes->input_fd = fcntl(master_fd, F_DUPFD_CLOEXEC, 0);
	struct frame_fds *theirs = &pipes->theirs;
	for (; theirs->count < 3; theirs->count++)
		theirs->fd[theirs->count] = ioctl(master_fd, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (theirs->fd[2] < 0 || ioctl(master_fd, TIOCSWINSZ, &run->io->terminal_size) < 0)
		return fail_errno(error, "set up the terminal");
	return 0;
}

static int open_stdio_pipes(const struct run *run, struct run_pipes *pipes, struct error *error)
{
	bool has_input = run->request->input || run->io->input_fd >= 0;
	int *theirs = pipes->theirs.fd;
	pipes->theirs = (struct frame_fds){ 2 + has_input, { -1, -1, -1 } };
	if (relay_pipe(PIPE_FROM_SANDBOX, &pipes->output_fds[STREAM_STDOUT], &theirs[0], error) < 0)
		return -1;
	if (run->request->merge_output)
		theirs[1] = fcntl(theirs[0], F_DUPFD_CLOEXEC, 0);
	else if (relay_pipe(PIPE_FROM_SANDBOX, &pipes->output_fds[STREAM_STDERR], &theirs[1], error) < 0)
		return -1;
	return has_input ? relay_pipe(PIPE_TO_SANDBOX, &pipes->input_fd, &theirs[2], error) : 0;
}

/*
 * A driver announces the code's start by writing a byte to this pipe. It closes the pipe before it runs any
 * code, so the code cannot take the byte back.
 */
static int open_announcement_pipe(struct run_pipes *pipes, struct error *error)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return fail_errno(error, "make a pipe");
	pipes->announcement_fd = ends[0];
	pipes->theirs.fd[pipes->theirs.count++] = ends[1];
	return 0;
}

/*
 * Input is held back until the announcement, so that a driver which fails has consumed none. Returns whether
 * the announcement may still come.
 */
static bool read_announcement(struct run_pipes *pipes, struct relay *relay)
{
	char byte;
	ssize_t size = pipes->awaited_driver ? read(pipes->announcement_fd, &byte, 1) : 1;
	if (size == 1) {
		pipes->awaited_driver = NULL;
		if (pipes->input_fd >= 0)
			relay->input_fd = steal_fd(&pipes->input_fd);
	}
	return size < 0;
}

static int start_process(struct run *run, const struct run_request *request, struct run_pipes *pipes,
			 struct process *process, struct error *error)
{
	cleanup_script struct script script = { 0 };
	struct launch *launch = &script.launch;
	if (script_prepare(&script, run->view, request, run->result->cwd, error) < 0 ||
	    (run->io->on_terminal ? open_terminal : open_stdio_pipes)(run, pipes, error) < 0 ||
	    (script.driver && open_announcement_pipe(pipes, error) < 0))
		return -1;
	launch->job.has_driver_socket = script.driver != NULL;
	launch->fds = pipes->theirs;
	launch->job.has_stdin = pipes->input_fd >= 0;
	launch->job.on_terminal = run->io->on_terminal;
	if (run->io->on_terminal) {
		launch->job.env = g_environ_setenv(launch->job.env, "TERM", "xterm-256color", FALSE);
		launch->may_start_warm = false;
	}

	int status = launch_process(run->view, launch, process, run->result, error);
	run->result->started = status == 0 || error->kind == ERROR_TIMEOUT;
	run->method = process->warm ? "warm" : "cold";
	/* A warm driver has shown that it works by taking the job. */
	pipes->awaited_driver = process->warm ? NULL : script.driver;
	frame_fds_close(&pipes->theirs);
	return status;
}

/* How far the stopping of a run has gone. */
struct stop_state {
	const struct box *box;
	int64_t deadline_us; /* by the box's clock */
	bool cancelled;
	bool signalled;
	bool kill_sent; /* by us, or due from the guest's own deadline */
};

static void send_kill(const struct process *process, struct stop_state *stop)
{
	process_send_action(process, RUN_ACTION_KILL, 0);
	stop->kill_sent = true;
	stop->deadline_us = box_deadline_after_ms(stop->box, KILL_GRACE_MS);
}

static void apply_control(const struct run_control *control, const struct process *process, int terminal_fd,
			  struct stop_state *stop)
{
	if (control->kind == RUN_CONTROL_RESIZE) {
		ioctl(terminal_fd, TIOCSWINSZ, &control->size);
		process_resize(process, (struct window){ control->size.ws_row, control->size.ws_col });
	} else if (control->kind == RUN_CONTROL_SIGNAL) {
		process_send_action(process, RUN_ACTION_SIGNAL_GROUP, control->signal);
		stop->signalled = true;
	} else if (control->kind == RUN_CONTROL_INTERRUPT && !stop->cancelled) {
		process_send_action(process, RUN_ACTION_SIGNAL_GROUP, control->signal);
		stop->deadline_us = box_deadline_after_ms(stop->box, INTERRUPT_GRACE_MS);
		stop->cancelled = true;
		stop->kill_sent = false;
	} else {
		stop->cancelled = true;
		send_kill(process, stop);
	}
}

static int follow_process(struct run *run, struct run_pipes *pipes, struct relay *relay,
			  const struct process *process, struct error *error)
{
	enum {
		AT_EXIT,
		AT_DEATH,
		AT_ANNOUNCEMENT
	};
	/* The guest enforces the timeout. The later deadline here is for a guest that fails to. */
	int64_t timeout_ms = run_request_timeout_ms(run->request);
	const struct box *box = run->view->box;
	struct stop_state stop = { box,
				   box_deadline_after_ms(box, timeout_ms ? timeout_ms + KILL_GRACE_MS : 0),
				   .kill_sent = true };
	struct run_result *result = run->result;
	bool listening = read_announcement(pipes, relay);
	for (;;) {
		struct run_control control;
		int watched[] = { process->channel_fd, box->control_fd, pipes->announcement_fd };
		int event = relay_wait(relay, watched, AT_ANNOUNCEMENT + listening,
				       box_next_check_us(box, stop.deadline_us), &control);
		if (event == AT_EXIT || event == AT_DEATH)
			break;
		if (event == AT_ANNOUNCEMENT) {
			listening = read_announcement(pipes, relay);
		} else if (event == RELAY_CONTROL) {
			apply_control(&control, process, relay->output_fds[STREAM_STDOUT], &stop);
		} else if (box_now_us(box) < stop.deadline_us) {
			continue;
		} else if (!stop.kill_sent) {
			send_kill(process, &stop);
		} else {
			box_ops(run->view->box)->end(run->view->box);
			result->outcome = stop.cancelled ? OUTCOME_CANCELLED : OUTCOME_TIMEOUT;
			return 0;
		}
	}

	struct run_status exit_status;
	if (process_read_exit(process, &exit_status, error) < 0)
		return -1;
	result->cpu_us = exit_status.cpu_us;
	result->peak_memory_bytes = exit_status.peak_memory_bytes;
	result->faulted_bytes = (uint64_t)exit_status.faulted_mib << 20;
	if (!exit_status.timed_out)
		result_set_status(result, exit_status.wait_status);
	if (exit_status.timed_out || stop.cancelled)
		result->outcome = exit_status.timed_out ? OUTCOME_TIMEOUT : OUTCOME_CANCELLED;
	read_announcement(pipes, relay);
	if (!stop.signalled && (result->outcome == OUTCOME_ERROR || result->outcome == OUTCOME_SIGNAL))
		run->failed_driver = pipes->awaited_driver;
	return 0;
}

static void read_report(const struct run *run, const struct process *process)
{
	g_autoptr(GBytes) report = process_read_report(process);
	size_t size = 0;
	const char *line = report ? g_bytes_get_data(report, &size) : NULL;
	size_t mark_size = strlen(SANDBOX_FILES_LEFT_LINE);
	if (size >= mark_size && memcmp(line, SANDBOX_FILES_LEFT_LINE, mark_size) == 0)
		move_files_from_script_folder(run, process->tag);
	for (const char *end; size > 0 && (end = memchr(line, '\n', size));
	     size -= (size_t)(end + 1 - line), line = end + 1) {
		g_autoptr(json_t) event = event_parse(line, (size_t)(end - line));
		if (event)
			run_add_event(run, event, (size_t)(end - line));
	}
}

/* A run ends with its main process. A child that outlives it must not die of a closed pipe. */
static void drain_survivors(const struct run *run, const struct relay *relay)
{
	for (enum stream stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++) {
		struct pollfd writers = { .fd = relay->output_fds[stream] };
		if (writers.fd >= 0 && !run->io->on_terminal && poll(&writers, 1, 0) == 0)
			box_drain(run->view->box, writers.fd);
	}
}

int execute_process(struct run *run, void *user, struct error *error)
{
	(void)user;
	struct run_request request = *run->request;
	cleanup_saved_script struct saved_script saved = { 0 };
	saved_script_place(&saved, run->view, &request, run->result->cwd);
	cleanup_with(run_pipes_clear) struct run_pipes pipes = { .output_fds = { -1, -1 },
								 .input_fd = -1,
								 .announcement_fd = -1 };
	cleanup_process struct process process = PROCESS_INIT;
	if (start_process(run, &request, &pipes, &process, error) < 0)
		return -1;
	if (run->io->on_start)
		run->io->on_start(run->io->user, process.pid);

	cleanup_relay struct relay relay =
		relay_new(run->io, run->result, pipes.output_fds, -1, run->request->input);
	relay.input_copy = run->input_copy;
	int status = follow_process(run, &pipes, &relay, &process, error);
	relay_flush(&relay);
	if (status < 0)
		return -1;
	if (run->request->kill_leftovers)
		process_sweep(run->view->box, &process);
	drain_survivors(run, &relay);
	read_report(run, &process);
	return 0;
}
