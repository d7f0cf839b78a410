/*
 * Background processes: runs that go on with nobody waiting for them. Each has a thread, which takes it
 * through sandbox_run and keeps the end of its output, so that any number of readers can come and go.
 *
 * A handle is counted. It stays valid after its visit has ended and after the process has been removed, and
 * any thread may use it. Processes last no longer than the sandbox's life.
 */
#pragma once

#include "engine/model/request.h"
#include "engine/run/relay.h"
#include "sandbox/core/use.h"
#include "sandbox/processes/output_log.h"

enum {
	BACKGROUND_MAX_PROCESSES = 64, /* in a sandbox; those that have ended make room, oldest first */
	BACKGROUND_INPUT_TIMEOUT_MS = 10000,
	/* The most that processes' logs and results hold together, in a sandbox and in the whole server. */
	BACKGROUND_SANDBOX_BYTES = 64 << 20,
	BACKGROUND_DEFAULT_SERVER_MB = 512
};

typedef struct background background_t; /* for g_autoptr */

/* Call before any process starts. */
void background_set_server_budget(size_t bytes);

size_t background_held_bytes(void);

struct background_options {
	bool keep_stdin; /* open for background_write; a terminal always is */
	bool echo_input; /* what background_write is given also goes into the log, as stdout */
	bool on_terminal;
	/* It keeps pace with one reader, who calls background_acknowledge, and cancels it on leaving. */
	bool attached;
	struct winsize terminal_size; /* zeroes stand for 80 by 24 */
	const char *name;             /* the caller's label for it, or NULL */
	json_t *note;                 /* a door's own facts, which must not change afterwards; or NULL */

	/* Called on the process's thread once it has ended, if background_start succeeded. May be NULL. */
	void (*on_end)(void *user, struct background *process);
	void *user;
};

/*
 * Takes over *@request and leaves it empty. Returns once the code has started, or has queued behind other
 * work in its context or shell; or NULL, if the request cannot be carried out. @options may be NULL.
 */
struct background *background_start(const struct sandbox_use *use, struct run_request *request,
				    const struct background_options *options, struct error *error);

struct background *background_ref(struct background *process);
void background_unref(struct background *process); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(background_t, background_unref)

/* Returns a handle, or NULL with ERROR_NOT_FOUND. */
struct background *background_find(const struct sandbox_use *use, const char *id, struct error *error);

/* An array of handles, oldest first, which releases them when it is freed. */
GPtrArray *background_list(const struct sandbox_use *use);

/* Cancels the process, waits for its end, and takes it off the list. */
void background_remove(const struct sandbox_use *use, struct background *process);

const char *background_id(const struct background *process);
const json_t *background_note(const struct background *process);
pid_t background_pid(struct background *process); /* as the sandbox numbers it; 0 while queued */

/*
 * NULL until the process has ended and all its output is in the log. It lives as long as the handle. Its
 * output, charts, displays and value may be cut at any time, so read those only from a copy.
 */
const struct run_result *background_result(struct background *process);

/* Of a process that has ended. The copy borrows its other parts from the handle. */
void background_copy_result(struct background *process, struct run_result *copy);
void background_result_copy_clear(struct run_result *copy); /* accepts a zeroed one */
#define cleanup_result_copy __attribute__((cleanup(background_result_copy_clear)))

json_t *background_result_to_json(struct background *process); /* of one that has ended */

/* {id, name, pid, state, command, …}, and `result` if @with_result. */
json_t *background_to_json(struct background *process, bool with_result);

/*
 * Fills *@page, which must be empty, with the output from @offset on, without waiting. Offsets count the
 * bytes of both streams together. One past the end of the output is ERROR_INVALID.
 */
int background_read(struct background *process, uint64_t offset, size_t limit_bytes, struct log_page *page,
		    struct error *error);

/* The offset just past the output so far. */
uint64_t background_end_offset(struct background *process);

/* Tells an attached process that its reader has all the output before @offset. */
void background_acknowledge(struct background *process, uint64_t offset);

#define BACKGROUND_END UINT64_MAX

/*
 * Waits for output past @offset or for the process's end; with BACKGROUND_END, only for the latter. Returns 1
 * then, 0 at the deadline, and -1 with ERROR_CANCELLED if the peer of @hangup_fd (which may be -1) leaves.
 */
int background_wait(struct background *process, uint64_t offset, int hangup_fd, int64_t deadline_us,
		    struct error *error);

/* Waits likewise, with no deadline, but returns 0 as soon as @wake_fd is readable. */
int background_wait_or_wake(struct background *process, uint64_t offset, int wake_fd, struct error *error);

struct winsize background_terminal_size(struct background *process);

/* These fail with ERROR_CONFLICT once the process has ended. */

/* Also fails so if stdin is closed, or if the process takes nothing for BACKGROUND_INPUT_TIMEOUT_MS. */
int background_write(struct background *process, const void *data, size_t size, struct error *error);
/* Succeeds if it is closed already. A terminal is sent Ctrl-D, and stays open. */
int background_close_input(struct background *process, struct error *error);
int background_signal(struct background *process, int signal, struct error *error);
/* The signal, and a cancel after a short grace, as Ctrl-C is on the command line. */
int background_interrupt(struct background *process, int signal, struct error *error);
int background_resize(struct background *process, struct winsize size, struct error *error);

/* Kills the process and all that it started, without waiting. Does nothing to one that has ended. */
void background_cancel(struct background *process);
