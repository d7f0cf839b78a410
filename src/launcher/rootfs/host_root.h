/*
 * The host root: a read-only root made of the host's /usr and a generated /etc. The launcher builds it once,
 * in its own mount namespace. Each box starts from a copy of that namespace and adds its own mounts.
 */
#pragma once

#include "base/error.h"
#include "launcher/protocol/config.h"
#include "launcher/storage/stage.h"

/* Where the host root is built, and where a child then assembles its box's root. */
#define STAGED_ROOT STAGE "/root"

/*
 * libc counts processors by reading CPU_LIST_LINK. That leads to this file in each box's SANDBOX_CODE, so
 * that programs size their thread pools to fit the box.
 */
#define CPU_LIST_NAME ".cpus"

#define CPU_LIST_LINK "/sys/devices/system/cpu/online"

struct generated_file {
	const char *path; /* NULL ends the table */
	const char *text;
	bool in_any_image; /* it describes the box's network, so an OCI image gets it too */
};

extern const struct generated_file generated_files[];

/*
 * Makes the mounts, and all else that a guest needs to start. @tree_fds holds a detached mount for each of
 * the config's, and is consumed. Returns a writable descriptor of the root, for host_root_finish.
 */
int host_root_build(const struct launcher_config *config, int *tree_fds, struct error *error);

/* Adds what only user code needs: links, /etc and the drivers. The first guest can be starting meanwhile. */
int host_root_finish(const struct launcher_config *config, int root_fd, struct error *error);
