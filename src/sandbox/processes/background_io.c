/* Reading a background process's output, waiting for it, and sending it input and signals. */
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "sandbox/processes/background_state.h"

/*
 * How far an attached process may get ahead of its reader. The log can hold this much even when every byte is
 * a chunk of its own.
 */
enum {
	UNREAD_BYTES = 8 << 10
};

int background_read(struct background *process, uint64_t offset, size_t limit_bytes, struct log_page *page,
		    struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	if (offset > process->log.end_offset)
		return fail(error, ERROR_INVALID,
			    "`offset` is past the end of the output, which is at %" PRIu64,
			    process->log.end_offset);
	output_log_read(&process->log, offset, limit_bytes, page);
	page->last = process->ended && page->next_offset == process->log.end_offset;
	return 0;
}

uint64_t background_end_offset(struct background *process)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	return process->log.end_offset;
}

bool background_is_ahead_of_reader(const struct background *process)
{
	return process->log.end_offset > process->acknowledged_offset &&
	       process->log.end_offset - process->acknowledged_offset > UNREAD_BYTES;
}

void background_acknowledge(struct background *process, uint64_t offset)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	process->acknowledged_offset = MAX(process->acknowledged_offset, offset);
	if (process->awaits_room && !process->ended && !background_is_ahead_of_reader(process)) {
		process->awaits_room = false;
		eventfd_write(process->room_fd, 1);
	}
}

void background_wake_waiters(const struct background *process)
{
	for (const GSList *link = process->waiters; link; link = link->next) {
		const struct waiter *waiter = link->data;
		if (waiter->wants_output || process->ended)
			eventfd_write(waiter->event_fd, 1);
	}
}

/*
 * Returns 1 if there is output past @offset or the process has ended, else 0; or -1. An event on @other also
 * ends the wait, and is left in its `revents`.
 */
static int await_progress(struct background *process, uint64_t offset, struct pollfd *other,
			  int64_t deadline_us, struct error *error)
{
	cleanup_fd int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (event_fd < 0)
		return fail_errno(error, "wait for process %s", process->id);
	struct waiter waiter = { event_fd, .wants_output = offset != BACKGROUND_END };
	struct pollfd waits[] = { *other, { event_fd, POLLIN } };

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	process->waiters = g_slist_prepend(process->waiters, &waiter);
	bool ready;
	for (int woken = 1;
	     !(ready = process->ended || process->log.end_offset > offset) && woken && !waits[0].revents;) {
		g_mutex_unlock(&process->lock);
		woken = poll(waits, LENGTH(waits), deadline_poll_ms(deadline_us));
		eventfd_read(event_fd, &(eventfd_t){ 0 });
		g_mutex_lock(&process->lock);
	}
	process->waiters = g_slist_remove(process->waiters, &waiter);
	other->revents = waits[0].revents;
	return ready;
}

int background_wait(struct background *process, uint64_t offset, int hangup_fd, int64_t deadline_us,
		    struct error *error)
{
	struct pollfd hangup = { hangup_fd, POLLRDHUP };
	int ready = await_progress(process, offset, &hangup, deadline_us, error);
	return hangup.revents ? fail(error, ERROR_CANCELLED, "the client has gone") : ready;
}

int background_wait_or_wake(struct background *process, uint64_t offset, int wake_fd, struct error *error)
{
	return await_progress(process, offset, &(struct pollfd){ wake_fd, POLLIN }, NO_DEADLINE, error);
}

struct winsize background_terminal_size(struct background *process)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	return process->terminal_size;
}

static int fail_ended(const struct background *process, struct error *error)
{
	return fail(error, ERROR_CONFLICT, "process %s has ended", process->id);
}

/* Call with the input lock held. */
static int require_input(struct background *process, struct error *error)
{
	if (background_result(process))
		return fail_ended(process, error);
	if (process->input_fd < 0)
		return fail(error, ERROR_CONFLICT,
			    "the input of process %s is closed, or it was started without `keep_stdin`",
			    process->id);
	return 0;
}

static void echo_to_log(struct background *process, const char *data, size_t size)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	if (process->ended)
		return;
	output_log_add(&process->log, STREAM_STDOUT, data, size);
	background_count_log(process);
	background_wake_waiters(process);
}

int background_write(struct background *process, const void *data, size_t size, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->input_lock);
	if (require_input(process, error) < 0)
		return -1;
	if (process->echo_input) {
		echo_to_log(process, data, size);
		background_enforce_budgets(process);
	}
	struct pollfd room = { process->input_fd, POLLOUT };
	for (size_t sent = 0; sent < size;) {
		ssize_t written = write(process->input_fd, (const char *)data + sent, size - sent);
		if (written >= 0)
			sent += (size_t)written;
		else if (errno == EPIPE || background_result(process))
			return fail_ended(process, error);
		else if (poll(&room, 1, BACKGROUND_INPUT_TIMEOUT_MS) == 0 && !process->attached)
			return fail(error, ERROR_CONFLICT,
				    "process %s is not reading its input: %zu of %zu bytes were taken",
				    process->id, sent, size);
	}
	return 0;
}

int background_close_input(struct background *process, struct error *error)
{
	if (process->on_terminal)
		return background_write(process, "\4", 1, error);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->input_lock);
	close_fd(&process->input_fd);
	return 0;
}

static int send_run_control(struct background *process, struct run_control control, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	if (process->ended)
		return fail_ended(process, error);
	if (control.kind == RUN_CONTROL_RESIZE)
		process->terminal_size = control.size;
	if (write(process->run_control_fd, &control, sizeof(control)) < 0)
		return fail(error, ERROR_BUSY, "process %s has too many signals waiting", process->id);
	return 0;
}

int background_signal(struct background *process, int signal, struct error *error)
{
	if (signal < 1 || signal >= NSIG)
		return fail(error, ERROR_INVALID, "there is no signal %d", signal);
	bool asks_to_end = signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGKILL ||
			   signal == SIGTERM;
	if (process->in_interpreter && !asks_to_end)
		return fail(
			error, ERROR_CONFLICT,
			"process %s is a cell or a shell's command, which takes only SIGHUP, SIGINT, SIGQUIT, "
			"SIGKILL and SIGTERM, and is cancelled by each",
			process->id);
	return send_run_control(process, (struct run_control){ .kind = RUN_CONTROL_SIGNAL, .signal = signal },
				error);
}

int background_interrupt(struct background *process, int signal, struct error *error)
{
	return send_run_control(
		process, (struct run_control){ .kind = RUN_CONTROL_INTERRUPT, .signal = signal }, error);
}

int background_resize(struct background *process, struct winsize size, struct error *error)
{
	if (!process->on_terminal)
		return fail(error, ERROR_CONFLICT, "process %s has no terminal", process->id);
	return send_run_control(process, (struct run_control){ .kind = RUN_CONTROL_RESIZE, .size = size },
				error);
}

void background_cancel(struct background *process)
{
	struct error ignored;
	send_run_control(process, (struct run_control){ .kind = RUN_CONTROL_CANCEL }, &ignored);
	background_acknowledge(process, BACKGROUND_END);
}
