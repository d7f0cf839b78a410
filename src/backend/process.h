/*
 * Processes in a box, through its guest. A guest that is gone, silent or incoherent gives ERROR_UNAVAILABLE.
 */
#pragma once

#include "backend/freeze.h"
#include "base/frame.h"
#include "base/job.h"
#include "base/protocol.h"

/* How long a live guest may take to answer, even in a box that is saturating its processors. */
enum {
	GUEST_TIMEOUT_MS = 10000
};

/*
 * The host's handle on a run. Clearing it while the run goes on kills every process that bears the run's tag.
 */
struct process {
	int channel_fd; /* readable once the main process has ended */
	int job_fd;
	pid_t pid; /* as the box numbers it */
	uint32_t tag;
	bool warm;
};

#define PROCESS_INIT                                                                                         \
	{                                                                                                    \
		.channel_fd = -1, .job_fd = -1                                                               \
	}
void process_clear(struct process *process);
#define cleanup_process cleanup_with(process_clear)

uint32_t box_new_tag(struct box *box);

/*
 * Whether the guest has gone, or goes within @wait_ms. A guest that sends anything on its control socket
 * breaks the protocol, and counts as gone.
 */
bool box_dies_within(const struct box *box, int wait_ms);

static inline bool box_is_dead(const struct box *box)
{
	return box_dies_within(box, 0);
}

/* Opens a channel to the guest, with @fds (which may be NULL) after it. */
int box_request(struct box *box, struct guest_request request, const struct frame_fds *fds,
		struct error *error);

/* Has the guest discard whatever is still written to a pipe, so that the writer lives on. */
void box_drain(struct box *box, int pipe_fd);

/* These two wait for the guest only briefly. */
int box_list_processes(struct box *box, struct process_list *list, struct error *error);

int box_read_usage(struct box *box, struct box_usage *usage, struct error *error);

/* Returns the non-blocking master of a new terminal in the box. */
int box_open_terminal(struct box *box, struct error *error);

/* Returns a non-blocking TCP socket, AF_INET or AF_INET6, that belongs to the box's network. */
int box_open_socket(struct box *box, int family, struct error *error);

/*
 * @fds are as for GUEST_SPAWN, from stdout on. If this fails with anything but ERROR_TIMEOUT, no code has
 * run.
 */
int process_spawn(struct box *box, const struct job *job, const struct frame_fds *fds, int64_t timeout_ms,
		  struct process *process, struct error *error);

/* Like process_spawn, but runs the job in the warm Python at @worker_fd. */
int process_spawn_warm(struct box *box, int worker_fd, const struct job *job, const struct frame_fds *fds,
		       int64_t timeout_ms, struct process *process, struct error *error);

/*
 * Begins one call in a live interpreter or shell: what @pid starts from now on bears a new tag. End it with
 * RUN_ACTION_RELEASE, or clearing @process will kill @pid and all of those.
 */
int process_watch(struct box *box, pid_t pid, int64_t timeout_ms, struct process *process,
		  struct error *error);

void process_send_action(const struct process *process, enum run_action_kind kind, int signal);

/* Call after resizing the process's terminal. */
void process_resize(const struct process *process, struct window window);

/*
 * Call once the channel or the box's control socket is readable. A wait with no deadline must watch both,
 * since a hostile guest can leave a channel open behind it.
 */
int process_read_exit(const struct process *process, struct run_status *status, struct error *error);

/* After the exit: kills whatever the run left behind. */
void process_sweep(struct box *box, const struct process *process);

/* After the exit: the events that the run's driver reported, or NULL. */
GBytes *process_read_report(const struct process *process);
