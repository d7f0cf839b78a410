/*
 * A back end makes boxes: live sandboxes, each with a guest to talk to. All that happens inside a box goes
 * through its guest (process.h, files.h), so a back end supplies only `struct backend_ops`. Any thread may
 * call any of those functions. kinds.c lists the back ends.
 */
#pragma once

#include <glib.h>
#include <stdatomic.h>

#include "backend/image.h"
#include "base/error.h"
#include "base/layout.h"
#include "base/resource_limits.h"
#include "launcher/protocol/config.h"
#include "launcher/protocol/requests.h"

struct backend {
	const struct backend_ops *ops;
};

/* What to build a box with. Borrowed for the length of a call. */
struct box_params {
	struct limits limits;
	const char *kept_name;     /* stored files to reopen; or NULL for new ones that go with the box */
	const struct image *image; /* or NULL for the host root */
	const char *staging_name;  /* a staging dir that becomes the new files; or NULL for empty ones */
	const struct volume_mounts *volumes; /* or NULL for none */

	/* Only for a remote back end, which must know these when it creates its sandbox: */
	const char *workdir; /* or NULL for the workspace */
	bool open_network;
};

struct box {
	struct backend *backend;
	int control_fd;
	atomic_uint last_tag;
	_Atomic int64_t clock_lag_us; /* behind the host's clock; while frozen, box_now_us() negated */
	struct image *image;          /* or NULL. The engine sets it; released as the box is destroyed */

	int64_t start_timeout_ms; /* for a process to start, where that is more than GUEST_TIMEOUT_MS */
	bool has_remote_network;  /* it has a service's own open network, which no policy can close */

	uint64_t tenant; /* its owner, once the engine has handed it out */
	int egress_fds[EGRESS_COUNT];
	void *egress; /* the engine's state for @egress_fds; released as the box is destroyed */
	void (*release_egress)(void *egress);
	_Atomic uint64_t incoming_bytes; /* of uploads under way, which measure_disk cannot see */
	_Atomic uint64_t stored_bytes;   /* when last measured in full, and what has been uploaded since */
};

/* How a back end enforces limits and walls on this host. */
struct backend_facts {
	int cgroup_version; /* 0 for resource limits and supervision */
	bool cgroup_limits_cpu;
	int landlock_version;
	bool in_gvisor;
	bool always_cold;
	bool alive;
};

struct backend_ops {
	const char *name;
	bool is_remote;
	const char *caveat; /* a sentence on the limits that it cannot enforce; or NULL */
	/* Optional, for a shutdown: makes each create fail at once, those under way included. */
	void (*cancel_creates)(struct backend *backend);
	/* Optional: fails if this back end could never make a box with @params. */
	int (*check_params)(struct backend *backend, const struct box_params *params, struct error *error);
	void (*close)(struct backend *backend, bool wait);
	void (*describe)(struct backend *backend, struct backend_facts *facts);
	bool (*has_program)(struct backend *backend, const char *name);

	struct box *(*create)(struct backend *backend, const struct box_params *params, struct error *error);
	/*
	 * Makes a new box's files outlive it, under @kept_name. Call before sharing the box between threads.
	 * If the name is taken, the error's number is EEXIST.
	 */
	int (*keep)(struct box *box, const char *kept_name, struct error *error);
	/* Deletes kept files that no box is using. */
	int (*forget)(struct backend *backend, const char *kept_name, struct error *error);
	/*
	 * Kills everything in the box, and waits. Calls in progress fail; the box is still to be destroyed.
	 */
	void (*end)(struct box *box);
	/* Ends and frees the box, without waiting. */
	void (*destroy)(struct box *box);

	/* Has a warm Python forked into the box, ahead of need. */
	void (*prepare_worker)(struct box *box, uint64_t tenant, enum warm_flavour flavour);
	/* Returns the socket of a warm Python, which the caller owns; or -1 if there can be none. */
	int (*take_worker)(struct box *box, uint64_t tenant, enum warm_flavour flavour);

	/* Called before each request to the guest, so that supervision of an idle box resumes. */
	void (*wake)(struct box *box);
	/*
	 * Optional, for a box whose files live elsewhere: after each run, brings the host's copy of them up
	 * to date. If that fails, the box is dead. *@note may get a sentence for the result's notice, which
	 * the caller frees.
	 */
	int (*sync_files)(struct box *box, char **note, struct error *error);
	/*
	 * Optional: from now on, a context's standby is the first to be killed at the memory limit, and that
	 * kill does not count as a breach.
	 */
	void (*rank_standbys)(struct box *box);
	/* Optional: whether a remote service is about to end the box. Never waits, and takes no lock. */
	bool (*is_ending)(const struct box *box);
	/* Reads how often the box has run into its limits so far. */
	void (*read_breaches)(struct box *box, struct breaches *breaches);
	/* Returns a descriptor of the workspace as the host sees it, or -1. Its content is hostile. */
	int (*open_workspace)(struct box *box);
	/* Optional: like open_workspace, for the box's root with everything that is mounted beneath it. */
	int (*open_root)(struct box *box);
	/*
	 * What the box's own files count for against its disk limit. With @max_entries under UINT64_MAX it is
	 * an estimate that errs high: the filesystem's change since the last full measure is put down to this
	 * box.
	 */
	uint64_t (*measure_disk)(struct box *box, uint64_t max_entries);

	/* The rest may be NULL in a back end whose files are not in the state directory. */

	/*
	 * Copies a sandbox's folder into an empty one, and sets *@bytes to what the disk limit would count.
	 * It stops with ERROR_CANCELLED once @cancel_fd is readable.
	 */
	int (*copy_files)(struct backend *backend, int from_fd, int to_fd, uint64_t max_bytes, int cancel_fd,
			  uint64_t *bytes, struct error *error);
	/* Fails if the disk that holds the state directory is full. */
	int (*check_disk)(struct backend *backend, struct error *error);
	/* Removes, soon, whatever is in SCRATCH_FOLDER and not locked. */
	void (*sweep)(struct backend *backend);
	/* Returns a cgroup of version 2 that the guest can move the box's processes to; or -1. */
	int (*open_freezer)(struct box *box);
	/* *@use comes in as the guest's rough count. A back end that can measure better overwrites it. */
	void (*measure_memory)(struct box *box, struct memory_use *use);
};

static inline const struct backend_ops *box_ops(const struct box *box)
{
	return box->backend->ops;
}

static inline const char *box_backend_name(const struct box *box)
{
	return box_ops(box)->name;
}

/* A sentence on the limits that @backend cannot enforce; or NULL. */
static inline const char *backend_caveat(const struct backend *backend)
{
	return backend->ops->caveat;
}

static inline struct backend_facts backend_describe(struct backend *backend)
{
	struct backend_facts facts = { 0 };
	backend->ops->describe(backend, &facts);
	return facts;
}

/* Starts the launcher, so call it before any thread starts. @config must outlive the back end. */
struct backend *native_open(const struct launcher_config *config, struct error *error);

/* The path of a program in the host root, or NULL. The caller frees it. */
char *native_find_program(const char *name);
