/* A remote box: a link to the service's sandbox, and the local box in which its near end runs. */
#pragma once

#include "backend/process.h"
#include "backend/remote/remote_session.h"

struct pair {
	struct box box; /* its guest is the near end, and its ways out are the local box's */
	struct box *local;
	struct process near;
	struct link *link;
};

/* Starts both ends, once @pair has its local box and its link, and waits until they have met. */
int pair_join(struct pair *pair, const char *python, const json_t *settings, int64_t timeout_ms,
	      struct error *error);

/* As backend_ops.settle. */
int pair_settle(struct box *box, char **note, struct error *error);
