/*
 * Following a background process: passing its output to one client as it comes, a page at a time. A door
 * supplies only the callbacks that speak its protocol. They run on the caller's thread with no lock held, and
 * each returns -1, with @error set, to stop following.
 */
#pragma once

#include "sandbox/processes/background.h"

struct follow_params {
	uint64_t offset; /* in the output, where to start */
	size_t page_bytes;
	int64_t deadline_us; /* or NO_DEADLINE */
	/* Acknowledge each page, so that an `attached` process writes no faster than this client reads. */
	bool sets_pace;
	/* The client's socket. Without @read_input, only its hang-up is noticed: ERROR_CANCELLED. */
	int client_fd;

	/* Sends a page to the client. A page may be empty, and the first is given without waiting. */
	int (*send_page)(void *user, struct log_page *page, struct error *error);

	/*
	 * Optional: called after each @keepalive_ms without output. It cannot be combined with @read_input.
	 */
	int (*send_keepalive)(void *user, struct error *error);
	int64_t keepalive_ms;

	/*
	 * Optional, for a two-way connection: handles one message from the client, without waiting for it.
	 * Returns 1 if there was one, else 0. It is called after each page, and input on @client_fd ends the
	 * wait for the next. It cannot be combined with a deadline.
	 */
	int (*read_input)(void *user, struct error *error);

	void *user;
};

/*
 * Returns 1 once the process has ended and its last page is sent, 0 at the deadline, or -1. The process is
 * never cancelled: what happens to it when the client leaves is for the caller to decide.
 */
int background_follow(struct background *process, const struct follow_params *params, struct error *error);
