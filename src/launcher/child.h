/* The steps that a new child of the launcher takes to wall itself in. */
#pragma once

#include "launcher/launched_box.h"

/*
 * Becomes a sandbox's guest, or greets the host on @control_fd with the reason that it could not. On the way
 * it waits there for one byte with the sandbox's folder and overlay, which also says that the image is built.
 */
noreturn void child_become_guest(const struct launcher *launcher, const struct launched_box *box,
				 int control_fd);

/* Becomes a warm Python parent, which sees the image and nothing else of the host's. */
noreturn void child_become_warm_parent(const struct launcher *launcher, enum warm_flavour flavour,
				       int socket_fd);

/* As child_become_guest, but leaves the walls to Podman, and becomes the container's keeper. */
noreturn void child_become_podman_init(const struct launcher *launcher, const struct launched_box *box,
				       int control_fd);
