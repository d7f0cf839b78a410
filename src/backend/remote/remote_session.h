/*
 * A link is the life of one sandbox of a service: threads that carry lines between its far end and a pair
 * of local pipes, keep it from expiring, and delete it once either direction has failed.
 */
#pragma once

#include "backend/remote/service.h"

/* What the links of one back end share. */
struct provider {
	const struct service *service;
	struct remote_account account;
	int64_t timeout_ms;
	int closing_fd; /* an eventfd: once written, a create is given up and a delete tried only once more */

	GMutex lock;
	GCond all_gone;
	unsigned links;
};

struct link;

/* Creates the service's sandbox. */
struct link *link_new(struct provider *provider, bool open_network, struct error *error);

/* Starts the far end with @settings. Takes both descriptors, and closes them when the link breaks. */
int link_start(struct link *link, const json_t *settings, int to_near_fd, int from_near_fd,
	       struct error *error);

/* Fails if the service has broken the link, saying how. */
int link_check(struct link *link, struct error *error);

/* Whether the service will soon end the sandbox: it has had its longest term, or renewals keep failing. */
bool link_is_ending(const struct link *link);

/* Neither waits: the sandbox is deleted afterwards. */
void link_break(struct link *link);
void link_free(struct link *link);

/* Waits a little for the sandboxes of freed links to be deleted. False if some are still being tried. */
bool provider_await_links(struct provider *provider);
