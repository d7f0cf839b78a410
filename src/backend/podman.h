#pragma once

#include "backend/backend.h"

struct podman_setup {
	struct launcher_config launcher;
	struct podman_config podman;
};

/*
 * As native_open. @runtime names an OCI runtime, or is NULL for Podman's choice. @setup, which this fills,
 * and
 * @strings must outlive the back end.
 */
struct backend *podman_open(struct podman_setup *setup, const struct launcher_config *config,
			    const char *runtime, GStringChunk *strings, struct error *error);
