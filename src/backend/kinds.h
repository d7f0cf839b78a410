/* The back ends that an operator can choose among, and the settings that they are opened with. */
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
	const char *image; /* an E2B template or a Daytona snapshot; NULL for the default */
};

/* Its strings must outlive the back end. */
struct remote_config {
	struct remote_account accounts[REMOTE_SERVICE_COUNT];
	int64_t timeout_ms;    /* how long a service may be silent */
	uint64_t follow_bytes; /* --follow-limit: how much of a workspace is copied to the host */
};

/* The operator's settings for particular back ends. The engine passes them on unread. */
struct backend_settings {
	const char *podman_runtime; /* or NULL for Podman's choice */
	struct remote_config remote;
};

/* All that @launcher and @mirror_backend point to must outlive the back end. */
struct backend_params {
	const struct launcher_config *launcher;
	const struct backend_settings *settings;
	struct backend *mirror_backend; /* for a remote: builds the local box that mirrors each remote one */
};

struct backend_kind {
	const char *name;
	/* Local back ends are opened first, before any thread starts, and must start none. */
	struct backend *(*open)(const struct backend_params *params, struct error *error);
	bool is_remote; /* its boxes are on another machine */
};

enum {
	MAX_BACKENDS = 4
};

extern const struct backend_kind native_kind;

/* Fills @kinds, which is zeroed and has room for MAX_BACKENDS and a NULL, from names in any letter case. */
int backend_kinds_parse(char *const *names, const struct backend_kind **kinds, struct error *error);

/*
 * Opens a remote back end, without making any request. remote/remote.c defines it for sandlot-http. The
 * static program has no HTTP client, and links a version that only fails.
 */
struct backend *remote_backend_open(enum remote_service service, const struct backend_params *params,
				    struct error *error);
