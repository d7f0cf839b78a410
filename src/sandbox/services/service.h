/*
 * Private to this folder: one service, which service.c launches and supervises. services.c keeps each
 * instance's table of them.
 */
#pragma once

#include "sandbox/processes/background.h"
#include "sandbox/services/services.h"

enum service_state {
	SERVICE_STARTING,
	SERVICE_RUNNING,
	SERVICE_RESTARTING,
	SERVICE_FAILED, /* or stopped; either way nothing of it runs, and it has given up its port */
};

struct service_table {
	GMutex lock; /* guards the table, and what changes in its services */
	GCond retired;
	GPtrArray *services;
	struct slot *slot;
};

/* Counted, as a GAtomicRcBox. */
struct service {
	struct service_table *table;
	char id[16];
	uint32_t port;
	int64_t start_timeout_ms;
	uint32_t slot_base;
	struct run_request request;
	int stop_fd; /* an eventfd, to cut short the pause before a restart */

	enum service_state state;
	bool published, stopping;
	bool ended_with_box; /* it ended only because its box did */
	unsigned restarts;
	struct background *process; /* the latest. Only the thread that launches it replaces it */
	GString *log;
	uint64_t log_offset; /* how much of the process's output has gone into @log */
};

void service_unref(void *service);

/* Marks the service failed, and frees the slot if no other needs it. */
void service_retire(struct service *service);

/* Brings the log up to date. Call with the table's lock held. */
void service_collect_log(struct service *service);

/*
 * The request for the service's next process. Only the first has the files, so a restart undoes no later
 * edit.
 */
struct run_request service_next_request(struct service *service);

/* Starts the process and waits for its port. On failure the process has ended. @cancel_fd may be -1. */
int service_launch(struct service *service, const struct sandbox_use *use, int cancel_fd,
		   struct error *error);

/* Starts a thread that restarts the running service whenever it dies, and retires it in the end. */
int service_supervise(struct service *service, const struct sandbox_use *use, struct error *error);
