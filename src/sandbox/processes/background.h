/*
 * Background processes: runs that go on with no caller waiting for them. Each has a thread, which performs
 * the run and keeps the latest output in a log, so that any number of readers can come and go.
 *
 * A `struct background` is a reference-counted handle, which any thread may use. It stays valid after the
 * sandbox use that found it has ended, and after the process has been removed. No process outlasts its
 * sandbox's instance.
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

/* What all logs and results hold now, in the whole server. */
size_t background_held_bytes(void);

struct background_options {
	bool keep_stdin; /* open for background_write; a terminal always is */
	bool echo_input; /* what background_write is given also goes into the log, as stdout */
	bool on_terminal;
	/*
	 * The process writes no faster than one reader, which calls background_acknowledge. A reader that
	 * leaves must cancel the process, or acknowledge BACKGROUND_END to let it run on.
	 */
	bool attached;
	struct winsize terminal_size; /* zeroes stand for 80 by 24 */
	const char *name;             /* the caller's label for it, or NULL */
	json_t *note;                 /* the caller's own data, kept with it and never changed; or NULL */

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
 * NULL until the process has ended and all its output is in the log. The result lives as long as the handle.
 * Its output, charts, displays and value may be cut at any time to save memory, so read those only through
 * background_copy_result.
 */
const struct run_result *background_result(struct background *process);

/*
 * Only for a process that has ended. The copy has its own output, charts, displays, value and notice, and
 * borrows the rest from the handle.
 */
void background_copy_result(struct background *process, struct run_result *copy);
void background_result_copy_clear(struct run_result *copy); /* accepts a zeroed one */
#define cleanup_result_copy __attribute__((cleanup(background_result_copy_clear)))

json_t *background_result_to_json(struct background *process); /* of one that has ended */

/* {id, name, pid, state, command, …}, and `result` if @with_result. */
json_t *background_to_json(struct background *process, bool with_result);

/*
 * Fills *@page, which must be empty, with the output from @offset on, without waiting. Offsets count the
 * bytes of both streams together. An offset beyond the end of the output is ERROR_INVALID.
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

/* As background_wait with no deadline, but returns 0 as soon as @wake_fd is readable. */
int background_wait_or_wake(struct background *process, uint64_t offset, int wake_fd, struct error *error);

struct winsize background_terminal_size(struct background *process);

/* The functions below fail with ERROR_CONFLICT once the process has ended. */

/*
 * Also ERROR_CONFLICT if stdin is closed, or if a process that is not attached reads nothing for
 * BACKGROUND_INPUT_TIMEOUT_MS.
 */
int background_write(struct background *process, const void *data, size_t size, struct error *error);
/* Succeeds if stdin is closed already. A terminal is sent Ctrl-D, and stays open. */
int background_close_input(struct background *process, struct error *error);
int background_signal(struct background *process, int signal, struct error *error);
/* Sends @signal, and cancels the process after a short grace period, as Ctrl-C does on the command line. */
int background_interrupt(struct background *process, int signal, struct error *error);
int background_resize(struct background *process, struct winsize size, struct error *error);

/* Kills the process and all that it started, without waiting. Does nothing to one that has ended. */
void background_cancel(struct background *process);
