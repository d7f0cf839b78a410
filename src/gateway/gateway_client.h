/* A lodger is a sandbox as the gateway knows it. Any thread may call. */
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
	struct gateway_state *state; /* mapped */
	int channel_fd;
	int proxy_fd;
	int resolver_fd;
	int cancel_fd;  /* readable once the policy no longer holds */
	int fetches_fd; /* a semaphore, of MAX_FETCHES */
	atomic_int tasks;
};

/* Takes the descriptors of a handover. NULL if the process has run out of them. */
struct gateway_client *gateway_client_new(const struct gateway_attach *attach, struct frame_fds *fds);
void gateway_client_unref(struct gateway_client *client);

/* Calls @work on a new thread, which keeps the lodger alive. False if a limit forbids it. */
bool gateway_client_start_task(struct gateway_client *client, void (*work)(void *), void *data);

/* False at the deadline, or once the lodger is cancelled. */
bool gateway_client_wait(const struct gateway_client *client, int fd, short events, int64_t deadline_us);

/* Gives the run under way this hint. @remedy may be NULL. */
void gateway_client_send_hint(const struct gateway_client *client, const char *hint,
			      const struct remedy *remedy);

/* The same, and if the run fails, its cause is the infrastructure. No code may be able to bring this about.
 */
void gateway_client_report_fault(const struct gateway_client *client, const char *hint);

/* The hint for a refusal: of a closed @address or, if that is NULL, of a destination that is not listed. Sets
 * *@remedy. */
char *gateway_client_explain_refusal(const struct gateway_client *client,
				     const struct destination *destination, const struct in6_addr *address,
				     struct remedy *remedy);
