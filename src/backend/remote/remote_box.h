/* A remote box: a session with the service's sandbox, and the local box in which the near end runs. */
#pragma once

#include "backend/process.h"
#include "backend/remote/remote_session.h"

/* A request that the near end adds to `enum guest_op`. Its channel gets a `struct greeting`. */
enum {
	NEAR_SYNC_FILES = 1000
};

struct remote_box {
	struct box box; /* its guest is the near end, and its egress sockets are the local box's */
	struct box *local;
	struct process near;
	struct remote_session *session;
};

/* Starts both ends, and waits until they are in touch. @local and @session must be set. */
int remote_box_connect(struct remote_box *remote_box, const char *python, const json_t *settings,
		       int64_t timeout_ms, struct error *error);

/* As backend_ops.sync_files. */
int remote_box_sync_files(struct box *box, char **note, struct error *error);
