/*
 * The remote back ends: sandboxes of E2B or Daytona.
 *
 * A remote box is a pair. Code runs in the service's sandbox, under one long-lived process of ours, the far
 * end. A local box holds the copy of the files and the near end, which answers the guest protocol, so the
 * engine treats the pair as any other box. This folder only makes the service's sandbox and carries bytes
 * between the two ends. It alone has the key, and what the far end sends is read only inside the local box.
 */
#pragma once

#include "backend/backend.h"

enum remote_service {
	REMOTE_E2B,
	REMOTE_DAYTONA,
	REMOTE_SERVICE_COUNT
};

struct remote_account {
	const char *url;
	const char *key;
	const char *image; /* a template or a snapshot; NULL for the usual one */
};

/* Its strings must outlive the back end. */
struct remote_config {
	struct remote_account accounts[REMOTE_SERVICE_COUNT];
	int64_t timeout_ms;    /* how long a service may be silent */
	uint64_t follow_bytes; /* how much of a workspace is copied */
};

/* Makes no request. @local builds the local boxes as @launcher says, and both must outlive the back end. */
struct backend *remote_backend_open(enum remote_service service, const struct remote_config *config,
				    struct backend *local, const struct launcher_config *launcher,
				    struct error *error);
