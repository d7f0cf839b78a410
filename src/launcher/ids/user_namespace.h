/* A sandbox's own user namespace, with its ids and its budgets. @proc_fd is a writable /proc. */
#pragma once

#include "launcher/ids/identity.h"
#include "launcher/protocol/requests.h"

/* With a cgroup namespace. */
int user_namespace_enter(const struct identity *identity, const struct image_key *image,
			 const struct limits *limits, int proc_fd, struct error *error);

/* One whose root is the sandbox's id, and in which one more can be made. */
int user_namespace_enter_for_podman(const struct identity *identity, bool many_ids, int proc_fd,
				    struct error *error);
