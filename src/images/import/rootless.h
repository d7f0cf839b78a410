/*
 * Started by root, Podman would read a caller's Containerfile and run its steps as the host's root. This runs
 * it rootless instead, as spare ids, with its store in the staging folder. Of root's own files, it can reach
 * only those that are mounted at the paths below.
 */
#pragma once

#include "base/error.h"
#include "launcher/rootfs/host_root.h"

#define ROOTLESS_TASK "rootless"

#define ROOTLESS_CONTEXT STAGE "/context"
#define ROOTLESS_CONTAINERFILE STAGE "/Containerfile"
#define ROOTLESS_STORE STAGE "/store"
#define ROOTLESS_SOURCE STAGE "/source" /* the staging folder's SOURCE_FOLDER */

/*
 * Call as root, with no threads, in a staging folder. @command is Podman's. Returns its exit status, or -1.
 */
int rootless_run(const char *context, const char *containerfile, char **command, struct error *error);
