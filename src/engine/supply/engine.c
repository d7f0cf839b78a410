#include "engine/supply/engine.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/state_dir.h"
#include "engine/box/launch.h"
#include "engine/run/exec_process.h"
#include "engine/run/perform.h"
#include "engine/supply/failover.h"
#include "engine/supply/provision.h"
#include "engine/supply/python_mount.h"
#include "engine/supply/restore_packages.h"
#include "engine/supply/workspace.h"
#include "images/images.h"
#include "images/programs.h"

static int choose_python(struct engine *engine, const char *given, struct error *error)
{
	struct run_settings *run_settings = &engine->run_settings;
	if (!given) {
		g_autofree char *found = native_find_program("python3");
		run_settings->python = found ? g_string_chunk_insert(engine->strings, found) : NULL;
		return 0;
	}
	run_settings->python = python_mount(given, engine->mounts, engine->strings, error);
	if (!run_settings->python)
		return -1;
	g_autofree char *folder = g_path_get_dirname(run_settings->python);
	run_settings->path_head = g_string_chunk_insert(engine->strings, folder);
	return 0;
}

/* A folder must be mounted before anything inside it. */
static int by_target(const void *a, const void *b)
{
	return strcmp(((const struct host_mount *)a)->target, ((const struct host_mount *)b)->target);
}

static int start_engine(struct engine *engine, const struct engine_config *config, struct error *error)
{
	if (choose_python(engine, config->python, error) < 0)
		return -1;
	g_array_sort(engine->mounts, by_target);
	engine->run_settings.installable = config->installable;
	engine->run_settings.model = config->model;
	engine->run_settings.start_warm = config->start_warm;
	engine->run_settings.warm_cores = limits_cores(&config->limits);
	engine->state_dir = g_string_chunk_insert(engine->strings, config->state_dir);
	engine->images_home =
		g_string_chunk_insert(engine->strings, config->images_home ?: config->state_dir);
	engine->launcher = (struct launcher_config){
		.state_dir = engine->state_dir,
		.images_home = config->images_home ? engine->images_home : NULL,
		.mounts = (const struct host_mount *)engine->mounts->data,
		.mount_count = engine->mounts->len,
		.python = engine->run_settings.python ? engine->run_settings.python : "/usr/bin/python3",
		.python_env = base_environment(&engine->run_settings, &config->limits),
		.warm_cores = engine->run_settings.warm_cores,
		.use_cgroups = config->use_cgroups,
	};
	/* Each sandbox takes a few descriptors. */
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	if (backend_list_open(engine, config, error) < 0)
		return -1;
	engine->interrupt_fd = eventfd(0, EFD_CLOEXEC);
	if (engine->interrupt_fd < 0)
		return fail_errno(error, "make an event descriptor");
	engine->network = network_open(&config->network, engine->mounts, error);
	if (!engine->network)
		return -1;
	backend_list_start(engine, config);
	return 0;
}

struct engine *engine_open(const struct engine_config *config, struct error *error)
{
	struct engine *engine = g_new0(struct engine, 1);
	engine->interrupt_fd = -1;
	g_mutex_init(&engine->one_shot_lock);
	engine->strings = g_string_chunk_new(256);
	engine->mounts = g_array_new(FALSE, FALSE, sizeof(struct host_mount));
	if (config->mounts)
		g_array_append_vals(engine->mounts, config->mounts->data, config->mounts->len);
	if (start_engine(engine, config, error) < 0) {
		engine_close(engine, false);
		return NULL;
	}
	return engine;
}

/* A guest exits, with all that runs under it, when its socket is shut. Unlike `end`, this does not wait. */
static void disconnect_guest(void *box, void *unused G_GNUC_UNUSED)
{
	shutdown(((struct box *)box)->control_fd, SHUT_RDWR);
}

void engine_interrupt(struct engine *engine)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&engine->one_shot_lock);
	engine->interrupted = true;
	eventfd_write(engine->interrupt_fd, 1);
	g_queue_foreach(&engine->one_shots, disconnect_guest, NULL);
}

void engine_blame_shutdown(struct run_result *result)
{
	if (result->outcome != OUTCOME_UNAVAILABLE && result->outcome != OUTCOME_SIGNAL)
		return;
	result->outcome = OUTCOME_UNAVAILABLE;
	result->signal = 0;
	g_free(result->hint);
	result->hint = g_strdup(
		result->started
			? "Sandlot was shut down during the run, and ended it. The code is not at fault, and may have done part of its work."
			: "Sandlot was shut down before the code started. Try again once it is back.");
}

void engine_close(struct engine *engine, bool wait)
{
	if (!engine)
		return;
	backend_list_stop(engine);
	network_close(engine->network);
	backend_list_close(engine, wait);
	close_fd(&engine->interrupt_fd);
	g_mutex_clear(&engine->one_shot_lock);
	g_strfreev(engine->launcher.python_env);
	g_array_unref(engine->mounts);
	g_string_chunk_free(engine->strings);
	g_free(engine);
}

bool engine_would_run(const struct engine_config *config, const char *image_name,
		      const struct language *language)
{
	cleanup_image struct image *image =
		image_name ? images_find(config->images_home, image_name, &(struct error){ 0 }) : NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(language->needs) && language->needs[i].program; i++) {
		bool is_python = g_str_equal(language->needs[i].program, WORD_PYTHON);
		const char *name = is_python ? "python3" : language->needs[i].program;
		g_autofree char *found = image ? image_find_program(image, name) : native_find_program(name);
		if (!found && !(is_python && config->python && !image))
			return false;
	}
	return true;
}

int engine_check(struct engine *engine, struct error *error)
{
	struct backend_facts facts = backend_describe(engine->backend);
	return facts.alive
		       ? 0
		       : fail(error, ERROR_UNAVAILABLE, "the launcher has died, so no sandbox can be built");
}

int engine_check_disk(struct engine *engine, struct error *error)
{
	return engine->backend->ops->check_disk(engine->backend, error);
}

/* @base gives the image and the files. The other params come from @spec. */
static struct box *acquire_box(struct engine *engine, const struct sandbox_spec *spec,
			       const struct box_params *base, uint64_t tenant, enum warm_flavour worker,
			       struct attempt_log *attempts, struct error *error)
{
	struct volume_mounts volumes;
	if (provision_volumes(engine, tenant, spec, &volumes, error) < 0)
		return NULL;
	struct box_params params = *base;
	params.limits = spec->limits;
	params.volumes = volumes.count ? &volumes : NULL;
	params.workdir = sandbox_spec_workdir(spec);
	params.open_network = network_would_open(engine->network, spec);

	struct box *box = failover_take(engine, &params, tenant, worker, attempts, error);
	if (!box)
		return NULL;
	box->image = image_ref(params.image);
	box->tenant = tenant;
	return box;
}

static struct box *acquire_new_box(struct engine *engine, const struct sandbox_spec *spec, uint64_t tenant,
				   enum warm_flavour worker, struct attempt_log *attempts,
				   struct error *error)
{
	if (spec->snapshot) {
		cleanup_staging_dir struct staging_dir staging = { 0 };
		return provision_files(engine, tenant, spec, spec->snapshot, engine->interrupt_fd, &staging,
				       error) < 0
			       ? NULL
			       : engine_box_from_staging(engine, spec, tenant, &staging, attempts, error);
	}
	cleanup_image struct image *image =
		spec->image ? images_find(engine->images_home, spec->image, error) : NULL;
	if (spec->image && !image)
		return NULL;
	struct box *box = acquire_box(engine, spec, &(struct box_params){ .image = image }, tenant, worker,
				      attempts, error);
	if (box && image_fill_workspace(engine, box, &spec->limits, error) < 0) {
		box_ops(box)->destroy(box);
		return NULL;
	}
	return box;
}

struct box *engine_take_box(struct engine *engine, const struct sandbox_spec *spec, uint64_t tenant,
			    enum warm_flavour worker, struct attempt_log *attempts, struct error *error)
{
	struct box *box = acquire_new_box(engine, spec, tenant, worker, attempts, error);
	if (!box && engine->interrupted)
		fail_shutting_down(error);
	return box;
}

static struct box *acquire_box_on_folder(struct engine *engine, const struct sandbox_spec *spec,
					 uint64_t tenant, const char *folder, struct box_params *params,
					 struct attempt_log *attempts, struct error *error)
{
	/* The image is the one pinned in @folder: the name in @spec may have moved to a newer one since. */
	cleanup_image struct image *image = NULL;
	if (images_find_pinned(engine->images_home, folder, &image, error) < 0)
		return NULL;
	params->image = image;
	return acquire_box(engine, spec, params, tenant, WARM_NONE, attempts, error);
}

struct box *engine_reopen_box(struct engine *engine, const struct sandbox_spec *spec, uint64_t tenant,
			      const char *kept_name, struct attempt_log *attempts, struct error *error)
{
	g_autofree char *folder = g_build_filename(engine->state_dir, SANDBOXES_FOLDER, kept_name, NULL);
	return acquire_box_on_folder(engine, spec, tenant, folder,
				     &(struct box_params){ .kept_name = kept_name }, attempts, error);
}

struct box *engine_box_from_staging(struct engine *engine, const struct sandbox_spec *spec, uint64_t tenant,
				    const struct staging_dir *staging, struct attempt_log *attempts,
				    struct error *error)
{
	return acquire_box_on_folder(engine, spec, tenant, staging->path,
				     &(struct box_params){ .staging_name = staging->name }, attempts, error);
}

static enum warm_flavour worker_for(const struct box_view *view, const struct run_request *request)
{
	const struct language *language = request->language ? request->language : view->spec->language;
	if (!view->run_settings->start_warm || !request->code || !language->starts_warm)
		return WARM_NONE;
	return view->spec->image ? WARM_BARE : launch_flavour(view, request->code);
}

static int run_in_box(struct engine *engine, struct run *run, struct attempt_log *attempts,
		      struct error *error)
{
	const struct box_view *view = run->view;
	if (network_attach(engine->network, view->box, view->spec, error) < 0)
		return -1;
	bool is_wanted = !view->spec->snapshot || restore_packages(view, run->io, attempts);
	attempt_log_move_to(attempts, run->result);
	if (is_wanted)
		return run_perform(run, execute_process, NULL, error);
	run->result->outcome = OUTCOME_CANCELLED;
	run->result->backend = box_backend_name(view->box);
	return 0;
}

static int run_interruptibly(struct engine *engine, struct run *run, struct attempt_log *attempts,
			     struct error *error)
{
	GList link = { run->view->box };
	g_mutex_lock(&engine->one_shot_lock);
	g_queue_push_tail_link(&engine->one_shots, &link);
	if (engine->interrupted)
		disconnect_guest(link.data, NULL);
	g_mutex_unlock(&engine->one_shot_lock);

	int status = run_in_box(engine, run, attempts, error);

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&engine->one_shot_lock);
	g_queue_unlink(&engine->one_shots, &link);
	if (engine->interrupted)
		engine_blame_shutdown(run->result);
	return status;
}

static int try_run(struct engine *engine, struct sandbox_spec *spec, struct box_view *view, struct run *run,
		   struct attempt_log *attempts, struct error *error)
{
	view->box = engine_take_box(engine, view->spec, view->tenant, worker_for(view, run->request),
				    attempts, error);
	if (!view->box && (view->spec->image || view->spec->snapshot || view->spec->volumes) &&
	    (error->kind == ERROR_NOT_FOUND || error->kind == ERROR_INVALID))
		return -1;
	if (!view->box) {
		failover_give_up(engine, attempts, error, run->result);
		return 0;
	}
	image_choose_workdir(engine->mounts, view->box->image, spec);
	int status = run_interruptibly(engine, run, attempts, error);
	box_ops(view->box)->destroy(view->box);
	return status;
}

int engine_run(struct engine *engine, uint64_t tenant, const struct sandbox_spec *spec,
	       const struct run_request *request, const struct run_io *io, struct run_result *result,
	       struct error *error)
{
	cleanup_spec struct sandbox_spec resolved = sandbox_spec_copy(spec);
	struct box_view view = { .spec = &resolved, .run_settings = &engine->run_settings, .tenant = tenant };
	struct run run = { .view = &view, .request = request, .io = io, .result = result };
	if (run_request_check_one_shot(request, error) < 0 ||
	    network_check(engine->network, spec, error) < 0 ||
	    provision_resolve(engine, tenant, &resolved, error) < 0)
		return -1;
	cleanup_attempt_log struct attempt_log attempts = { 0 };
	struct tries tries = { 0 };
	do {
		if (try_run(engine, &resolved, &view, &run, &attempts, error) < 0)
			return -1;
	} while (failover_try_again(engine, &tries, request->idempotent, &attempts, result));
	return 0;
}
