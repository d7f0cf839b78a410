/*
 * A context's driver, which is the program in the sandbox that runs its cells (docs/drivers.md), and the
 * host's descriptors for it. One thread at a time may use it.
 */
#pragma once

#include "engine/box/launch.h"
#include "engine/interpreter/backlog.h"
#include "engine/run/run.h"

struct driver {
	struct process interpreter; /* or the standby that took its place */
	bool warm;
	bool has_standby;
	bool standby_is_ranked;
	uint64_t peak_memory_bytes; /* as of its last cell */
	int socket_fd;
	bool socket_ended;
	int output_fds[2];
	struct backlog *backlog;

	char **env;           /* the sandbox's environment, as last sent to the driver */
	json_t *env_changes;  /* all the changes sent since it started */
	bool must_resend_env; /* a standby took over, which may lack those changes */

	GString *received;
	struct reservation received_memory;
	size_t parsed;   /* how much of @received has been parsed into events */
	size_t searched; /* how much of it is known to hold no further newline */
};

/*
 * Starts a driver in @cwd, warm if that suits the run's code. It has yet to say `ready`. Returns NULL on
 * failure.
 */
struct driver *driver_start(const struct run *run, const struct language *language, const char *cwd,
			    struct error *error);

/* Kills the interpreter and its process group, if it is alive. Accepts NULL. */
void driver_free(struct driver *driver);

/*
 * How the sandbox's variables have changed since the last call: new values, or null for a removal. NULL if
 * none has. The caller must send them to the driver.
 */
json_t *driver_take_env_changes(struct driver *driver, const struct box_view *view);

bool driver_has_died(const struct driver *driver);

/* Whether the driver has read all that was sent to it. */
bool driver_has_read_all(const struct driver *driver);

/* Reads what the socket holds now. Returns whether there was anything. */
bool driver_receive(struct driver *driver);

/* The next event among those received, or NULL. Lines that are not events are skipped. */
json_t *driver_next_event(struct driver *driver, size_t *size);
