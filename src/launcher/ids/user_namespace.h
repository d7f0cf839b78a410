/*
 * A box's own user namespace, with its id maps and the kernel's per-user limits. @proc_fd is a writable
 * /proc.
 */
#pragma once

#include "launcher/ids/identity.h"
#include "launcher/protocol/requests.h"

/* Enters a native box's user namespace, and a new cgroup namespace. */
int user_namespace_enter(const struct identity *identity, const struct image_key *image,
			 const struct limits *limits, int proc_fd, struct error *error);

/* Enters a user namespace whose root is the box's id on the host, and in which one more can be made. */
int user_namespace_enter_for_podman(const struct identity *identity, bool many_ids, int proc_fd,
				    struct error *error);
