/*
 * The launcher's client: the calls of the process that started it. After launcher_start, any thread may call
 * them.
 */
#pragma once

#include "base/layout.h"
#include "launcher/cgroup/cgroup.h"
#include "launcher/protocol/config.h"
#include "launcher/protocol/requests.h"

struct launcher_client {
	int socket_fd;
	int pidfd;
	int state_fd;
	struct cgroups cgroups;
};

/* A client's hold on one box: a channel to the launcher. The box lives until @fd is closed. */
struct lease {
	int fd;
	char name[SANDBOX_NAME_SIZE];
	int egress_fds[EGRESS_COUNT]; /* the caller's to close */
};

/* Opens the state directory, making it and SCRATCH_FOLDER if need be. Refuses one that is another user's. */
int state_dir_open(const char *path, struct error *error);

/* Forks the launcher, so call it before any thread starts. */
int launcher_start(struct launcher_client *client, const struct launcher_config *config, struct error *error);

/* Ends every box. With @wait, returns only when the launcher has cleaned up. */
void launcher_stop(struct launcher_client *client, bool wait);

/*
 * Returns the control socket of a guest that is ready. The box lives until the lease's descriptor is closed.
 */
int launcher_create(const struct launcher_client *client, struct launcher_request request,
		    struct lease *lease, struct error *error);

/* Has the launcher remove whatever has been moved into SCRATCH_FOLDER. */
void launcher_sweep(const struct launcher_client *client);

/*
 * Copies a sandbox's folder into the empty @to_fd, failing past @max_bytes. Waits for as long as that takes,
 * or until @cancel_fd is readable.
 */
int launcher_copy(const struct launcher_client *client, int from_fd, int to_fd, uint64_t max_bytes,
		  int cancel_fd, uint64_t *bytes, struct error *error);

/* The box's memory use, as supervision counts it without cgroups. On failure, @use is left as it was. */
void lease_measure_memory(const struct lease *lease, struct memory_use *use);

/*
 * Has the launcher rank the box's standbys (see standbys.h), now and from now on. Waits for the first
 * ranking.
 */
void lease_rank_standbys(const struct lease *lease);

/* Returns a descriptor of the box's root folder, or -1. */
int lease_open_root(const struct lease *lease);

/*
 * Call lease_wake before starting a process, so that the launcher supervises the box. One call covers the
 * next LEASE_WAKE_INTERVAL_US.
 */
enum {
	LEASE_WAKE_INTERVAL_US = 500000
};
void lease_wake(const struct lease *lease);

/* Returns a socket on which a warm worker will greet, or -1. */
int lease_request_worker(const struct lease *lease, uint64_t tenant, enum warm_flavour flavour);

/* Brings @breaches up to date with what supervision has reported. Only one thread may call at a time. */
void lease_read_breaches(const struct lease *lease, struct breaches *breaches);

/* Ends the box and waits until its processes are gone. The descriptor stays open. */
void lease_end(const struct lease *lease);
