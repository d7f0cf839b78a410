/*
 * A remote session manages one sandbox of a service, from its creation to its deletion. It has three threads:
 * one passes the far end's output to the near end's pipe, one sends the near end's output to the far end, and
 * one renews the sandbox so that it does not expire. Once either direction fails, the first deletes the
 * sandbox.
 */
#pragma once

#include "backend/remote/service.h"

/* What the sessions of one back end share. */
struct provider {
	const struct service_ops *service;
	struct remote_account account;
	int64_t timeout_ms;
	int closing_fd; /* an eventfd: once written, a create is given up and a delete tried only once more */

	/* Guards @session_count: the sessions whose thread has not yet finished. */
	GMutex lock;
	GCond sessions_ended;
	unsigned session_count;
};

struct remote_session;

/* Creates the service's sandbox. */
struct remote_session *remote_session_new(struct provider *provider, bool open_network, struct error *error);

/* Starts the far end with @settings. Takes both descriptors, and closes them when the session ends. */
int remote_session_start(struct remote_session *session, const json_t *settings, int to_near_fd,
			 int from_near_fd, struct error *error);

/* Fails, with the cause, if a call to the service has ended the session. */
int remote_session_check(struct remote_session *session, struct error *error);

/* Whether the service will soon end the sandbox: it is near its maximum age, or renewals keep failing. */
bool remote_session_is_ending(const struct remote_session *session);

/* Both end the session without waiting. The session's thread deletes the sandbox afterwards. */
void remote_session_abort(struct remote_session *session);
void remote_session_free(struct remote_session *session);

/* Waits a few seconds for the sandboxes of freed sessions to be deleted. False if some are left. */
bool provider_await_sessions(struct provider *provider);
