/* Starting a background process, and the thread that runs it to its end. */
#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "sandbox/processes/background_state.h"
#include "sandbox/runs/runs.h"
#include "util/json_text.h"

enum {
	QUEUE_TIMEOUT_MS = 1000,
	MAX_NAME_BYTES = 256,
};

/* The state that only the process's own thread uses. */
struct runner {
	struct background *process;
	struct sandbox_use use;
	struct run_request request;
	struct reservation request_memory;
	struct run_io io;
	struct run_result result;
	void (*on_end)(void *user, struct background *process);
	void *user;
};

static void runner_free(struct runner *runner)
{
	close_fd(&runner->io.input_fd);
	close_fd(&runner->io.run_control_fd);
	run_request_clear(&runner->request);
	reservation_release(&runner->request_memory);
	background_unref(runner->process);
	sandbox_use_end(&runner->use);
	g_free(runner);
}

static void on_start(void *user, pid_t pid)
{
	struct background *process = ((struct runner *)user)->process;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	process->pid = pid;
	process->started = true;
	g_cond_broadcast(&process->state_changed);
}

static int account_for_result(void *user)
{
	struct runner *runner = user;
	g_mutex_lock(&runner->process->lock);
	background_count_result(runner->process, &runner->result);
	g_mutex_unlock(&runner->process->lock);
	background_enforce_budgets(runner->process);
	return 0;
}

static void on_event(void *user, json_t *event G_GNUC_UNUSED)
{
	account_for_result(user);
}

static int on_output(void *user, enum stream stream, const char *bytes, size_t size)
{
	struct background *process = ((struct runner *)user)->process;
	g_mutex_lock(&process->lock);
	output_log_add(&process->log, stream, bytes, size);
	background_wake_waiters(process);
	g_mutex_unlock(&process->lock);
	return account_for_result(user);
}

/* Holds back an attached process while its reader is behind. See `struct run_io`. */
static int backpressure_fd(void *user)
{
	struct background *process = ((struct runner *)user)->process;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	process->awaits_room = background_is_ahead_of_reader(process);
	if (!process->awaits_room)
		return -1;
	eventfd_read(process->room_fd, &(eventfd_t){ 0 });
	return process->room_fd;
}

/*
 * Returns whether background_start has returned the handle, or will. @start_error is NULL unless the request
 * itself failed.
 */
static bool record_end(struct background *process, struct run_result *result, const struct error *start_error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	process->start_failed = start_error && !process->started && !process->announced;
	if (start_error)
		process->start_error = *start_error;
	process->result = *result;
	process->ended = true;
	process->ended_us = g_get_real_time();
	close_fd(&process->run_control_fd);
	close_fd(&process->room_fd);
	output_log_finish(&process->log);
	/* From here on only the budgets of background_memory.c count the result. */
	reservation_release(&process->result.event_memory);
	process->stream_cap_bytes = process->stream_cap_bytes ?: CAPTURE_CAP_BYTES;
	background_count_result(process, &process->result);
	background_wake_waiters(process);
	g_cond_broadcast(&process->state_changed);
	return !process->start_failed;
}

static void *run_to_end(void *argument)
{
	struct runner *runner = argument;
	struct background *process = runner->process;
	struct run_result *result = &runner->result;
	struct error error;
	/*
	 * The run is not retried in a later instance, where the process would be on no list, so nobody could
	 * find or cancel it.
	 */
	bool failed = sandbox_use_run(&runner->use, &runner->request, &runner->io, result, &error) < 0;
	if (failed) {
		result->outcome = error.kind == ERROR_CANCELLED ? OUTCOME_CANCELLED : OUTCOME_ERROR;
		result_set_error(result, "RequestError", error.message);
	} else if (result->outcome == OUTCOME_UNAVAILABLE && !result->started) {
		failed = true;
		error_set(&error, ERROR_UNAVAILABLE, "%s", result->hint);
	}
	bool announced = record_end(process, result, failed ? &error : NULL);
	background_enforce_budgets(process);

	/* A writer may be blocked while holding `input_lock`. Closing the pipe's read end releases it. */
	close_fd(&runner->io.input_fd);
	g_mutex_lock(&process->input_lock);
	close_fd(&process->input_fd);
	g_mutex_unlock(&process->input_lock);

	if (announced && runner->on_end)
		runner->on_end(runner->user, process);
	runner_free(runner);
	return NULL;
}

static int open_pipe(int *read_fd, int *write_fd, struct error *error)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return fail_errno(error, "make a pipe");
	*read_fd = ends[0];
	*write_fd = ends[1];
	return 0;
}

static size_t request_size(const struct run_request *request)
{
	size_t bytes = 0;
	GBytes *const texts[] = { request->code, request->command, request->task, request->input };
	for (size_t i = 0; i < LENGTH(texts); i++)
		bytes += texts[i] ? g_bytes_get_size(texts[i]) : 0;
	char **const lists[] = { request->argv, request->env, request->expect };
	for (size_t i = 0; i < LENGTH(lists); i++)
		for (char **text = lists[i]; text && *text; text++)
			bytes += strlen(*text);
	for (unsigned i = 0; request->files && i < request->files->len; i++) {
		const struct input_file *file = request->files->pdata[i];
		bytes += strlen(file->path) + g_bytes_get_size(file->content);
	}
	return bytes;
}

static int runner_start(struct runner *runner, const struct background_options *options, struct error *error)
{
	struct background *process = runner->process;
	struct winsize size = options->terminal_size;
	runner->io = (struct run_io){
		RUN_IO_INIT,
		.on_start = on_start,
		.on_output = on_output,
		.backpressure_fd = options->attached ? backpressure_fd : NULL,
		.on_event = on_event,
		.on_quiet = account_for_result,
		.user = runner,
		.on_terminal = options->on_terminal,
		.terminal_size = { .ws_row = size.ws_row ? size.ws_row : 24,
				   .ws_col = size.ws_col ? size.ws_col : 80 },
	};
	process->terminal_size = runner->io.terminal_size;
	if (options->attached)
		process->room_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (options->attached && process->room_fd < 0)
		return fail_errno(error, "make an event descriptor");
	bool has_input = options->keep_stdin || options->on_terminal;
	if (reservation_raise(&runner->request_memory, request_size(&runner->request), error) < 0 ||
	    reservation_raise(&process->note_memory, json_footprint(process->note), error) < 0 ||
	    open_pipe(&runner->io.run_control_fd, &process->run_control_fd, error) < 0 ||
	    (has_input && open_pipe(&runner->io.input_fd, &process->input_fd, error) < 0) ||
	    background_table_add(&runner->use, process, error) < 0)
		return -1;

	GThread *thread = g_thread_try_new("background", run_to_end, runner, NULL);
	if (!thread) {
		background_table_remove(&runner->use, process);
		return fail(error, ERROR_BUSY, "the server has no room for another thread");
	}
	g_thread_unref(thread);
	return 0;
}

static int await_start(struct background *process, struct error *error)
{
	int64_t deadline_us = process->in_interpreter
				      ? g_get_monotonic_time() + QUEUE_TIMEOUT_MS * G_TIME_SPAN_MILLISECOND
				      : G_MAXINT64;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	while (!process->started && !process->ended)
		if (!g_cond_wait_until(&process->state_changed, &process->lock, deadline_us))
			break;
	process->announced = !process->start_failed;
	if (process->start_failed)
		*error = process->start_error;
	return process->start_failed ? -1 : 0;
}

static int check_request(const struct run_request *request, const struct background_options *options,
			 struct error *error)
{
	if (options->on_terminal && (request->context || request->shell))
		return fail(error, ERROR_INVALID, "`terminal` does not go with `context` or `shell`");
	if (options->keep_stdin && (request->context || (request->shell && request->input)))
		return fail(error, ERROR_INVALID,
			    "`keep_stdin` does not go with `context`, nor with both `shell` and `stdin`");
	if (options->name && strlen(options->name) > MAX_NAME_BYTES)
		return fail(error, ERROR_INVALID, "`name` may be at most %d bytes long", MAX_NAME_BYTES);
	return run_request_check(request, error);
}

struct background *background_start(const struct sandbox_use *use, struct run_request *request,
				    const struct background_options *options, struct error *error)
{
	static const struct background_options defaults;
	options = options ? options : &defaults;
	cleanup_request struct run_request owned = *request;
	*request = (struct run_request)RUN_REQUEST_INIT;
	owned.background = true;
	if (check_request(&owned, options, error) < 0)
		return NULL;
	/* The process's thread performs it as an ordinary foreground run. */
	owned.timeout_ms = run_request_timeout_ms(&owned);
	owned.background = false;

	g_autoptr(background_t) process = background_new(&owned, options);
	struct runner *runner = g_new(struct runner, 1);
	*runner = (struct runner){
		background_ref(process),   sandbox_use_copy(use),     owned,
		.result = RUN_RESULT_INIT, .on_end = options->on_end, .user = options->user
	};
	owned = (struct run_request)RUN_REQUEST_INIT;
	if (runner_start(runner, options, error) < 0) {
		runner_free(runner);
		return NULL;
	}
	if (await_start(process, error) < 0) {
		background_table_remove(use, process);
		return NULL;
	}
	return g_steal_pointer(&process);
}
