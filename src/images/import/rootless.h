/*
 * Started by root, Podman would read a caller's Containerfile and run its steps as the host's root. This runs
 * it rootless instead, as spare ids, with its store in the workshop. Only these of root's files are in reach.
 */
#pragma once

#include "base/error.h"
#include "launcher/rootfs/host_root.h"

#define ROOTLESS_TASK "rootless"

#define ROOTLESS_CONTEXT STAGE "/context"
#define ROOTLESS_CONTAINERFILE STAGE "/Containerfile"
#define ROOTLESS_STORE STAGE "/store"
#define ROOTLESS_SOURCE STAGE "/source" /* the workshop's SOURCE_FOLDER */

/* In a workshop, by root, with no threads. @command is Podman's. Returns its exit status, or -1. */
int rootless_run(const char *context, const char *containerfile, char **command, struct error *error);
