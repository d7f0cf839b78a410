/*
 * Moving a run's input and output while waiting for it: one poll on the guest, the caller and the deadline.
 */
#pragma once

#include <sys/ioctl.h>

#include "engine/box/box_view.h"
#include "engine/model/result.h"
#include "engine/run/changes.h"

/* What a caller may write, in one piece, to its run_control_fd during a run. */
struct run_control {
	enum {
		RUN_CONTROL_SIGNAL,
		RUN_CONTROL_INTERRUPT,
		RUN_CONTROL_CANCEL,
		RUN_CONTROL_RESIZE
	} kind;
	int signal;          /* for SIGNAL, and for INTERRUPT, which then cancels after a short grace */
	struct winsize size; /* for RUN_CONTROL_RESIZE */
};

/*
 * How a caller follows and controls a run. Callbacks may be NULL, and are called on the thread that runs it.
 */
struct run_io {
	void (*on_start)(void *user, pid_t pid);
	/* Bytes as they come, not cut at characters. Returning -1 cancels the run. */
	int (*on_output)(void *user, enum stream stream, const char *bytes, size_t size);
	/*
	 * Lets a caller slow the output without blocking in on_output, where neither run control nor the
	 * deadline would be noticed. Returns -1 if it can take more now; else a descriptor that turns
	 * readable when it can. The output that is waiting when the run ends comes regardless.
	 */
	int (*backpressure_fd)(void *user);
	/* An `error`, `chart`, `display` or `value` event that was added to the result. */
	void (*on_event)(void *user, json_t *event);
	/* After each @quiet_ms in which nothing moved. Returning -1 cancels the run. */
	int (*on_quiet)(void *user);
	/* After the run, while the sandbox is still there. @before is of the workspace as the run found it.
	 */
	void (*on_finish)(void *user, const struct box_view *view, const struct inventory *before);
	void *user;
	int quiet_ms; /* 0 for RELAY_QUIET_MS */

	int input_fd;       /* read for stdin, after the request's own */
	int run_control_fd; /* carries `struct run_control` */
	int hangup_fd;      /* a socket; the run is cancelled if its peer hangs up */
	int stdout_pipe_fd; /* a pipe that takes stdout directly. The result then only counts it */
	bool on_terminal;
	struct winsize terminal_size;
};

#define RUN_IO_INIT .input_fd = -1, .run_control_fd = -1, .hangup_fd = -1, .stdout_pipe_fd = -1

/*
 * The state of relaying one run. It borrows @output_fds, and sets each to -1 at the end of its stream. It
 * owns @input_fd, and closes that to end stdin.
 */
struct relay {
	const struct run_io *io;
	struct run_result *result;
	int output_fds[2];
	int input_fd;
	GBytes *pending; /* input not yet written */
	/*
	 * Borrowed, or NULL: gets a copy of the caller's input, for a second attempt. Copying stops once it
	 * is past RELAY_INPUT_COPY_BYTES.
	 */
	GByteArray *input_copy;
	bool caller_input_ended;
	bool caller_gone;
	bool control_ended;
};

/* The descriptors must be non-blocking; any may be -1. @input may be NULL. */
struct relay relay_new(const struct run_io *io, struct run_result *result, const int output_fds[2],
		       int input_fd, GBytes *input);
void relay_clear(struct relay *relay);
#define cleanup_relay __attribute__((cleanup(relay_clear)))

enum {
	RELAY_DEADLINE = -1,
	RELAY_CONTROL = -2,
	RELAY_QUIET_MS = 5000,
	RELAY_INPUT_COPY_BYTES = 128 << 20,
	RELAY_MAX_WATCHED = 4
};

/*
 * Relays until one of @watched is readable, and returns the lowest such index; or until the deadline
 * (RELAY_DEADLINE); or until the caller sends a run control, which goes in *@control (RELAY_CONTROL). A
 * caller that has gone is reported once, as RUN_CONTROL_CANCEL.
 */
int relay_wait(struct relay *relay, const int *watched, int watched_count, int64_t deadline_us,
	       struct run_control *control);

/* Relays the output that is waiting now, without waiting for writers that live on. */
void relay_flush(struct relay *relay);

/* A pipe for a process in a sandbox. Our end is non-blocking. */
enum pipe_direction {
	PIPE_FROM_SANDBOX,
	PIPE_TO_SANDBOX
};
int relay_pipe(enum pipe_direction direction, int *ours, int *theirs, struct error *error);
