/*
 * A link is the life of one sandbox of a service: threads that carry lines between its far end and a pair
 * of local pipes, keep it from expiring, and delete it once either direction has failed.
 */
#pragma once

#include "backend/remote/service.h"

/* What the links of one back end share. */
struct provider {
	const struct service_ops *service;
	struct remote_account account;
	int64_t timeout_ms;
	int closing_fd; /* an eventfd: once written, a create is given up and a delete tried only once more */

	GMutex lock;
	GCond sessions_ended;
	unsigned session_count;
};

struct remote_session;

/* Creates the service's sandbox. */
struct remote_session *remote_session_new(struct provider *provider, bool open_network, struct error *error);

/* Starts the far end with @settings. Takes both descriptors, and closes them when the link breaks. */
int remote_session_start(struct remote_session *session, const json_t *settings, int to_near_fd,
			 int from_near_fd, struct error *error);

/* Fails if the service has broken the link, saying how. */
int remote_session_check(struct remote_session *session, struct error *error);

/* Whether the service will soon end the sandbox: it has had its longest term, or renewals keep failing. */
bool remote_session_is_ending(const struct remote_session *session);

/* Neither waits: the sandbox is deleted afterwards. */
void remote_session_abort(struct remote_session *session);
void remote_session_free(struct remote_session *session);

/* Waits a little for the sandboxes of freed links to be deleted. False if some are still being tried. */
bool provider_await_sessions(struct provider *provider);
