/*
 * A gateway client is one sandbox that is attached to the gateway: its sockets, its policy and the threads
 * that work for it. It is reference-counted, and any thread may call.
 */
#pragma once

#include <stdatomic.h>

#include "base/frame.h"
#include "egress/gateway_protocol.h"

enum {
	CLIENT_MAX_TASKS = 128,
	GATEWAY_MAX_TASKS = 4096
};

struct gateway_client {
	struct policy policy;
	enum package_tool expected_tool;
	bool has_logins;
	struct gateway_state *state; /* shared memory, which the engine reads */
	int channel_fd;
	int proxy_fd;
	int resolver_fd;
	int cancel_fd;  /* readable once the client is cancelled: detached, so its policy is void */
	int fetches_fd; /* a semaphore with MAX_FETCHES slots */
	atomic_int tasks;
};

/* Takes over the descriptors that came with @attach. NULL if the process has run out of descriptors. */
struct gateway_client *gateway_client_new(const struct gateway_attach *attach, struct frame_fds *fds);
void gateway_client_unref(struct gateway_client *client);

/* Calls @work on a new thread, which holds a reference to @client. False if a limit forbids it. */
bool gateway_client_start_task(struct gateway_client *client, void (*work)(void *), void *data);

/* Waits for @events on @fd. False at the deadline, or once @client is cancelled. */
bool gateway_client_wait(const struct gateway_client *client, int fd, short events, int64_t deadline_us);

/* Sends the engine a hint for the sandbox's current run. @remedy may be NULL. */
void gateway_client_send_hint(const struct gateway_client *client, const char *hint,
			      const struct remedy *remedy);

/*
 * Sends a hint that also blames the infrastructure if the run fails. Use it only for failures that the
 * sandbox's code cannot provoke.
 */
void gateway_client_report_fault(const struct gateway_client *client, const char *hint);

/*
 * Returns the hint for a refusal, which the caller frees, and sets *@remedy. @address is the closed address
 * that was refused, or NULL if the policy does not allow @destination at all.
 */
char *gateway_client_explain_refusal(const struct gateway_client *client,
				     const struct destination *destination, const struct in6_addr *address,
				     struct remedy *remedy);
