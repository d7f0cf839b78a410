/*
 * What a new child of the launcher does to isolate itself, and become a guest, a podman init or a warm
 * parent.
 */
#pragma once

#include "launcher/launched_box.h"

/*
 * Becomes a box's guest, or greets the host on @control_fd with the reason that it could not. On the way it
 * waits on that socket for one byte with the box's folder and overlay, which also says that the host root is
 * built.
 */
noreturn void child_become_guest(const struct launcher *launcher, const struct launched_box *box,
				 int control_fd);

/* Becomes a warm Python parent, which sees the host root and nothing else of the host's. */
noreturn void child_become_warm_parent(const struct launcher *launcher, enum warm_flavour flavour,
				       int socket_fd);

/* As child_become_guest, but leaves the walls to Podman, and becomes the container's podman init. */
noreturn void child_become_podman_init(const struct launcher *launcher, const struct launched_box *box,
				       int control_fd);
