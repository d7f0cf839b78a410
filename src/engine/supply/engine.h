/*
 * The engine, which every door uses: it holds the back ends and the network, hands out boxes, and does
 * one-shot runs. Once it is open, any thread may use it.
 */
#pragma once

#include "backend/kinds.h"
#include "engine/box/network.h"
#include "engine/run/run.h"
#include "engine/supply/attempt_log.h"
#include "engine/supply/backend_list.h"

/* Borrowed for the length of engine_open. */
struct engine_config {
	const char *state_dir;
	/* The state directory of images, snapshots and volumes; NULL if none will be asked for. */
	const char *images_home;
	const struct backend_kind *backends[MAX_BACKENDS + 1]; /* in order; none means native alone */
	GArray *mounts;     /* of struct host_mount, for every sandbox; its strings must outlive the engine */
	const char *python; /* an interpreter on the host to use instead of the system's, or NULL */
	char **installable; /* as in `struct run_settings`; it must outlive the engine */
	struct model model; /* its strings must outlive the engine */
	struct limits limits; /* those of pooled sandboxes */
	struct network_config network;
	struct backend_settings backend_settings; /* its strings must outlive the engine */
	breaker_listener *on_breaker;             /* or NULL */
	unsigned pool_size;
	bool start_warm;
	bool use_cgroups;
	/* Promises that let a single run start sooner: */
	bool commands_only; /* no `code` will be run */
	bool images_only;   /* every sandbox will name an image */
};

struct engine {
	struct backend_entry backends[MAX_BACKENDS];
	unsigned backend_count;
	struct backend *backend;         /* the first local one, which looks after kept files for them all */
	struct backend *mirror_backend;  /* builds the local boxes of remote ones */
	struct backend *unlisted_mirror; /* @mirror_backend, if it is not in @backends; else NULL */
	const struct backend_entry *only_backend; /* set by `doctor` to test one back end; else NULL */
	struct network *network;
	struct run_settings run_settings;
	const char *state_dir;
	const char *images_home;

	atomic_bool interrupted;
	int interrupt_fd; /* readable once @interrupted is set */
	GMutex one_shot_lock;
	GQueue one_shots; /* the box of each one-shot run under way */

	struct launcher_config launcher;
	GArray *mounts;
	GStringChunk *strings;
};

/* Call before any thread starts. The process must ignore SIGPIPE. */
struct engine *engine_open(const struct engine_config *config, struct error *error);

/* For a shutdown: ends one-shot runs and copies of files, both now and from now on. It does not wait. */
void engine_interrupt(struct engine *engine);

/*
 * Call for a run whose box was ended by a shutdown. If the run failed for that reason, rewrites @result to
 * say so.
 */
void engine_blame_shutdown(struct run_result *result);

#define fail_shutting_down(error) fail((error), ERROR_UNAVAILABLE, "Sandlot is shutting down")

/* Ends every sandbox. With @wait, returns once nothing of them is left. Accepts NULL. */
void engine_close(struct engine *engine, bool wait);

/*
 * Whether an engine opened with @config would have the programs that @language needs. @image_name may be
 * NULL.
 */
bool engine_would_run(const struct engine_config *config, const char *image_name,
		      const struct language *language);

/* Fails if the engine can build no more sandboxes, for good. */
int engine_check(struct engine *engine, struct error *error);

/* Fails while the disk that holds the state directory is full. */
int engine_check_disk(struct engine *engine, struct error *error);

/* A new box from the first back end that can make one. @worker and @attempts are as for failover_take. */
struct box *engine_take_box(struct engine *engine, const struct sandbox_spec *spec, uint64_t tenant,
			    enum warm_flavour worker, struct attempt_log *attempts, struct error *error);

/* Opens a box on the stored files of the sandbox named @kept_name. */
struct box *engine_reopen_box(struct engine *engine, const struct sandbox_spec *spec, uint64_t tenant,
			      const char *kept_name, struct attempt_log *attempts, struct error *error);

/* A new box, which takes over the files in @staging. */
struct staging_dir;
struct box *engine_box_from_staging(struct engine *engine, const struct sandbox_spec *spec, uint64_t tenant,
				    const struct staging_dir *staging, struct attempt_log *attempts,
				    struct error *error);

/*
 * Does one run in a new sandbox, which is destroyed afterwards. @result must be newly initialised. Fails as
 * run_perform does.
 */
int engine_run(struct engine *engine, uint64_t tenant, const struct sandbox_spec *spec,
	       const struct run_request *request, const struct run_io *io, struct run_result *result,
	       struct error *error);
