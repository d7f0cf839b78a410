/*
 * The Podman back end: a launcher that has Podman start each guest in a container
 * (launcher/podman/podman_init.h). Files, images, limits and egress work as on the native back end, whose
 * functions it therefore uses.
 */
#pragma once

#include "backend/backend.h"

/* Has the same contract as native_open. @runtime names an OCI runtime, or is NULL for Podman's choice. */
struct backend *podman_open(const struct launcher_config *config, const char *runtime, struct error *error);
