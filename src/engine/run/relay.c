#include "engine/run/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"

enum {
	READ_BYTES = 64 << 10,
	WIDE_PIPE_BYTES = 1 << 20
};

/* A terminal holds no more than this, but cannot say how much. */
enum {
	TERMINAL_BYTES = 256 << 10
};

int relay_pipe(enum pipe_direction direction, int *ours, int *theirs, struct error *error)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(error, "make a pipe");
	*ours = ends[direction == PIPE_TO_SANDBOX];
	*theirs = ends[direction != PIPE_TO_SANDBOX];
	/* Opening /dev/stdout checks the pipe's mode, and the sandbox's user may not be its owner. */
	if (fchmod(*theirs, 0666) < 0 || fcntl(*ours, F_SETFL, O_NONBLOCK) < 0)
		return fail_errno(error, "set up a pipe");
	return 0;
}

struct relay relay_new(const struct run_io *io, struct run_result *result, const int output_fds[2],
		       int input_fd, GBytes *input)
{
	return (struct relay){
		.io = io,
		.result = result,
		.output_fds = { output_fds[0], output_fds[1] },
		.input_fd = input_fd,
		.pending = input && g_bytes_get_size(input) ? g_bytes_ref(input) : NULL,
		.caller_input_ended = io->input_fd < 0,
	};
}

void relay_clear(struct relay *relay)
{
	close_fd(&relay->input_fd);
	g_clear_pointer(&relay->pending, g_bytes_unref);
}

static ssize_t splice_output(struct relay *relay)
{
	/* If either pipe is non-blocking, splice blocks on neither, so wait for room here. */
	int pipe_fd = relay->io->stdout_pipe_fd;
	TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = pipe_fd, .events = POLLOUT }, 1, -1));
	ssize_t size = splice(relay->output_fds[STREAM_STDOUT], NULL, pipe_fd, NULL, WIDE_PIPE_BYTES, 0);
	if (size > 0)
		relay->result->output[STREAM_STDOUT].total_bytes += (uint64_t)size;
	relay->caller_gone |= size < 0 && errno == EPIPE;
	return size;
}

static ssize_t copy_output(struct relay *relay, enum stream stream)
{
	const struct run_io *io = relay->io;
	char bytes[READ_BYTES];
	ssize_t size = read(relay->output_fds[stream], bytes, sizeof(bytes));
	if (size <= 0)
		return size;
	capture_add(&relay->result->output[stream], bytes, (size_t)size);
	if (io->on_output && !relay->caller_gone && io->on_output(io->user, stream, bytes, (size_t)size) < 0)
		relay->caller_gone = true;
	return size;
}

/* Returns how many bytes moved. */
static size_t move_output(struct relay *relay, enum stream stream)
{
	uint64_t before = relay->result->output[stream].total_bytes;
	bool direct = stream == STREAM_STDOUT && relay->io->stdout_pipe_fd >= 0 && !relay->caller_gone;
	ssize_t size = direct ? splice_output(relay) : copy_output(relay, stream);
	if (size <= 0) {
		/* A terminal reports the end of its output as EIO. */
		if (size == 0 || errno == EIO)
			relay->output_fds[stream] = -1;
		return 0;
	}
	/*
	 * The kernel limits each user's pipe buffers, so only a stream that has proved long gets a wide pipe.
	 */
	if (before < WIDE_PIPE_BYTES && before + (uint64_t)size >= WIDE_PIPE_BYTES) {
		fcntl(relay->output_fds[stream], F_SETPIPE_SZ, WIDE_PIPE_BYTES);
		if (direct)
			fcntl(relay->io->stdout_pipe_fd, F_SETPIPE_SZ, WIDE_PIPE_BYTES);
	}
	return (size_t)size;
}

static void read_caller_input(struct relay *relay)
{
	char bytes[READ_BYTES];
	ssize_t size = read(relay->io->input_fd, bytes, sizeof(bytes));
	if (size > 0 && relay->input_copy && relay->input_copy->len <= RELAY_INPUT_COPY_BYTES)
		g_byte_array_append(relay->input_copy, (const guint8 *)bytes, (unsigned)size);
	if (size > 0)
		relay->pending = g_bytes_new(bytes, (size_t)size);
	else if (size == 0 || (errno != EINTR && errno != EAGAIN))
		relay->caller_input_ended = true;
}

static void write_pending_input(struct relay *relay)
{
	size_t size;
	const char *bytes = g_bytes_get_data(relay->pending, &size);
	ssize_t written = write(relay->input_fd, bytes, size);
	if (written < 0) {
		if (errno != EINTR && errno != EAGAIN)
			relay_clear(relay);
		return;
	}
	g_autoptr(GBytes) before = g_steal_pointer(&relay->pending);
	if ((size_t)written < size)
		relay->pending = g_bytes_new_from_bytes(before, (size_t)written, size - (size_t)written);
}

static void end_input(struct relay *relay)
{
	/* A terminal cannot be half closed: its reader is sent Ctrl-D instead. */
	if (relay->io->on_terminal && relay->io->input_fd >= 0)
		(void)!write(relay->input_fd, "\4", 1);
	close_fd(&relay->input_fd);
}

enum {
	AT_STDOUT,
	AT_STDERR,
	AT_ROOM,
	AT_INPUT,
	AT_CALLER_INPUT,
	AT_CONTROL,
	AT_HANGUP,
	AT_WATCHED
};

static void choose_waits(struct relay *relay, struct pollfd *waits)
{
	if (relay->input_fd >= 0 && !relay->pending && relay->caller_input_ended)
		end_input(relay);
	bool wants_input = relay->input_fd >= 0 && !relay->pending;
	const struct run_io *io = relay->io;
	int room_fd = io->on_output && io->backpressure_fd ? io->backpressure_fd(io->user) : -1;
	waits[AT_ROOM] = (struct pollfd){ room_fd, POLLIN };
	waits[AT_STDOUT] = (struct pollfd){ room_fd < 0 ? relay->output_fds[STREAM_STDOUT] : -1, POLLIN };
	waits[AT_STDERR] = (struct pollfd){ room_fd < 0 ? relay->output_fds[STREAM_STDERR] : -1, POLLIN };
	waits[AT_INPUT] = (struct pollfd){ relay->pending ? relay->input_fd : -1, POLLOUT };
	waits[AT_CALLER_INPUT] = (struct pollfd){ wants_input ? relay->io->input_fd : -1, POLLIN };
	waits[AT_CONTROL] = (struct pollfd){ relay->control_ended ? -1 : relay->io->run_control_fd, POLLIN };
	waits[AT_HANGUP] = (struct pollfd){ relay->caller_gone ? -1 : relay->io->hangup_fd, POLLRDHUP };
}

/* Returns whether there is a run control in *@control. */
static bool serve_waits(struct relay *relay, const struct pollfd *waits, struct run_control *control)
{
	bool was_gone = relay->caller_gone;
	for (enum stream stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++)
		if (waits[AT_STDOUT + stream].revents)
			move_output(relay, stream);
	if (waits[AT_INPUT].revents & POLLHUP)
		relay_clear(relay);
	else if (waits[AT_INPUT].revents)
		write_pending_input(relay);
	if (waits[AT_CALLER_INPUT].revents)
		read_caller_input(relay);
	relay->caller_gone |= waits[AT_HANGUP].revents != 0;

	if (relay->caller_gone && !was_gone) {
		*control = (struct run_control){ .kind = RUN_CONTROL_CANCEL };
		return true;
	}
	if (!waits[AT_CONTROL].revents)
		return false;
	ssize_t size = read(relay->io->run_control_fd, control, sizeof(*control));
	relay->control_ended = size == 0;
	return size == sizeof(*control);
}

int relay_wait(struct relay *relay, const int *watched, int watched_count, int64_t deadline_us,
	       struct run_control *control)
{
	for (;;) {
		struct pollfd waits[AT_WATCHED + RELAY_MAX_WATCHED];
		choose_waits(relay, waits);
		for (int i = 0; i < watched_count; i++)
			waits[AT_WATCHED + i] = (struct pollfd){ watched[i], POLLIN };
		int quiet_ms = relay->io->quiet_ms ? relay->io->quiet_ms : RELAY_QUIET_MS;
		int64_t quiet_us = relay->io->on_quiet ? deadline_after_ms(quiet_ms) : NO_DEADLINE;
		int ready = poll(waits, AT_WATCHED + (nfds_t)watched_count,
				 deadline_poll_ms(MIN(deadline_us, quiet_us)));
		if (ready < 0)
			continue;
		if (ready == 0 && quiet_us < deadline_us && relay->io->on_quiet(relay->io->user) < 0)
			waits[AT_HANGUP].revents = POLLRDHUP;

		/* Checked before serve_waits, which can block for long on a slow caller. */
		bool overdue = deadline_us != NO_DEADLINE && clock_now_us() >= deadline_us;
		if (serve_waits(relay, waits, control))
			return RELAY_CONTROL;
		for (int i = 0; i < watched_count; i++)
			if (waits[AT_WATCHED + i].revents)
				return i;
		if (overdue)
			return RELAY_DEADLINE;
	}
}

void relay_flush(struct relay *relay)
{
	for (enum stream stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++) {
		int waiting = TERMINAL_BYTES;
		if (relay->output_fds[stream] < 0 ||
		    (!relay->io->on_terminal && ioctl(relay->output_fds[stream], FIONREAD, &waiting) < 0))
			continue;
		for (ssize_t left = waiting; left > 0;) {
			size_t moved = move_output(relay, stream);
			left = moved ? left - (ssize_t)moved : 0;
		}
	}
}
