/*
 * The warm Python parents. Workers share their parent's address layout and hash seed, so a parent serves one
 * tenant, and is replaced as it ages.
 */
#pragma once

#include "launcher/launched_box.h"

struct warm_parent {
	uint64_t tenant;
	enum warm_flavour flavour;
	int socket_fd;
	int successor_fd; /* a replacement that is still loading, or -1 */
	int64_t started_us;
	int64_t used_us; /* 0 for a free slot */
	unsigned forks;
};

struct warm_parents {
	struct warm_parent slots[16];
};

/* Has a worker forked into @box. If that fails, the client finds @worker_fd closed without a greeting. */
void warm_parents_fork_worker(struct warm_parents *parents, const struct launcher *launcher,
			      const struct launched_box *box, const struct launcher_request *request,
			      int worker_fd);
