/*
 * The frames between the host and the guest. The host sends requests on the control socket, each with the
 * descriptors listed here; see frame.h for channels. The host checks every field of what comes back.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/id_map.h"
#include "base/resource_limits.h"

/* Where a guest, a warm parent and a worker each find their socket. */
enum {
	PARENT_SOCKET_FD = 3
};

/*
 * Once, before any request, the guest is sent a `struct confinement` with the cgroup files to join. It
 * answers with a greeting.
 */
struct greeting {
	int32_t pid; /* 0 if the process could not be set up, and then @error says why */
	struct error error;
};

/* Sent ahead of the confinement to a guest that Podman started. */
struct containment {
	bool in_gvisor;
	bool many_ids; /* the container's ids from 1 on are a range, for an image's other users */
	uint32_t uid, gid;
	struct groups groups;
	struct limits limits;
};

enum guest_op {
	GUEST_SPAWN, /* channel, job, stdout, stderr, then stdin and a driver's socket if the job has them */
	GUEST_WATCH, /* channel, and a job if it has one: from now on @pid and its new children bear @tag */
	GUEST_DRAIN, /* a pipe to read and discard, so that what still writes to it lives on */
	GUEST_TERMINAL, /* channel, which gets an int32_t errno with a new terminal's master */
	GUEST_FILE,     /* channel, on which file_protocol.h is spoken */
	GUEST_SOCKET,   /* channel, which gets an int32_t errno with a new TCP socket of @family */
	GUEST_KILL_TAG, /* channel, which is closed once all that still bears @tag has been sent SIGKILL */
	GUEST_LIST_PROCESSES, /* channel, which gets a `struct process_list` */
	GUEST_USAGE,          /* channel, which gets a `struct box_usage` */
	/*
	 * channel, then perhaps a frozen cgroup's cgroup.procs. The channel gets a byte once no process can
	 * run, and none runs again until the channel is closed.
	 */
	GUEST_FREEZE,
	GUEST_OP_COUNT,
};

/* For GUEST_KILL_TAG. */
enum {
	EVERY_TAG = 0
};

struct window {
	uint16_t rows, columns;
};

/* For GUEST_SPAWN under gVisor, which cannot use the host's terminal directly: see guest/bridge.h. */
struct bridge_request {
	bool wanted;
	struct window window;
};

struct guest_request {
	uint32_t op;
	uint32_t tag; /* from 1. Every process of a run bears it, and cannot shed it */
	int32_t pid;
	int64_t timeout_ms; /* 0 for none */
	int32_t family;
	struct bridge_request bridge;
};

enum {
	PROCESS_LIST_MAX = 512
};

/* The live processes, but for the guest. */
struct process_list {
	uint32_t count;
	struct listed_process {
		int32_t pid;
		int32_t session;
		uint32_t blocks_all_signals;
		uint32_t cpu_us; /* of all its threads so far; it wraps */
	} processes[PROCESS_LIST_MAX];
};

/* Totals over every process but the guest. */
struct box_usage {
	uint64_t cpu_us;       /* those that have ended included */
	uint64_t memory_bytes; /* a page counts once for each process that has it */
	uint32_t processes;
};

/* Host to guest, on a run's channel. Closing the channel without RUN_ACTION_RELEASE is RUN_ACTION_KILL. */
enum run_action_kind {
	RUN_ACTION_SIGNAL,          /* the main process */
	RUN_ACTION_SIGNAL_GROUP,    /* its process group, as a terminal would */
	RUN_ACTION_SIGNAL_CHILDREN, /* every process that bears the tag, but for the main one */
	RUN_ACTION_KILL,            /* every process that bears the tag */
	RUN_ACTION_RELEASE,         /* stop watching, and kill nothing */
	RUN_ACTION_RESIZE,          /* the terminal has a new window, which a bridged one cannot see */
};

struct run_action {
	uint32_t kind;
	int32_t signal;
	struct window window;
};

/* Guest to host, on a run's channel. */
enum run_status_kind {
	RUN_STARTED, /* @pid is the main process */
	RUN_REFUSED, /* no code ran, and @error says why */
	RUN_EXITED,  /* the main process ended, and the job's file now holds the run's report */
	RUN_STATUS_KIND_COUNT,
};

struct run_status {
	uint32_t kind;
	int32_t pid;
	int32_t wait_status;
	uint16_t timed_out;
	uint16_t faulted_mib; /* its minor page faults times the page size; at most UINT16_MAX */
	uint64_t cpu_us;
	uint64_t peak_memory_bytes;
	struct error error;
};

enum {
	REPORT_MAX_BYTES = 32 << 20
};

/*
 * The launcher sends a warm parent a `struct confinement` with the worker's socket, the guest's pidfd and the
 * cgroup files. The worker greets the host on that socket, and receives one byte with the descriptors of
 * GUEST_SPAWN, less the channel. Before any code runs, it sends one of these to say how it will run the job.
 */
enum {
	WORKER_WARM = 'w',
	WORKER_COLD = 'c'
};
