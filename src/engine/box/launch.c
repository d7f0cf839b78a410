#include "engine/box/launch.h"

#include <string.h>

#include "base/clock.h"

/*
 * The least memory limit for WARM_DATA. The launcher counts a worker's share of its parent's heap against the
 * limit, whether or not the code uses what is loaded there.
 */
enum {
	DATA_MIN_MEMORY_BYTES = 256 << 20
};

int launch_process(const struct box_view *view, const struct launch *launch, struct process *process,
		   struct run_result *result, struct error *error)
{
	struct box *box = view->box;
	bool warm = launch->may_start_warm && view->run_settings->start_warm;
	cleanup_fd int worker_fd = warm ? box_ops(box)->take_worker(box, view->tenant, launch->flavour) : -1;
	if (worker_fd >= 0) {
		if (process_spawn_warm(box, worker_fd, &launch->job, &launch->fds, launch->timeout_ms,
				       process, error) == 0)
			return 0;
		if (error->kind == ERROR_TIMEOUT)
			return -1;
		result_add_attempt(result, "warm", OUTCOME_UNAVAILABLE, error->message);

		/* The cold attempt has the same tag, so the first must be over before it begins. */
		struct run_status exit_status;
		if (process->pid) {
			process_send_action(process, RUN_ACTION_KILL, 0);
			box_receive(box, process->channel_fd, &exit_status, sizeof(exit_status), NULL,
				    GUEST_TIMEOUT_MS);
		}
		process_clear(process);
	}
	return process_spawn(box, &launch->job, &launch->fds, launch->timeout_ms, process, error);
}

/* @words ends with NULL. */
static bool mentions_any(GBytes *code, const char *const *words)
{
	size_t size = 0;
	const char *text = code ? g_bytes_get_data(code, &size) : NULL;
	for (; size > 0 && *words; words++)
		if (memmem(text, size, *words, strlen(*words)))
			return true;
	return false;
}

enum warm_flavour launch_flavour(const struct box_view *view, GBytes *code)
{
	/* numpy and the others size their thread pools as they load. */
	if (limits_cores(&view->spec->limits) != view->run_settings->warm_cores)
		return WARM_BARE;
	if (view->spec->limits.memory_bytes < DATA_MIN_MEMORY_BYTES)
		return WARM_BARE;

	static const char *const data_libraries[] = { "numpy", "pandas", "matplotlib", "seaborn", NULL };
	/* Code that picks a copy of these libraries, or sets them up, must do so before they are loaded. */
	static const char *const library_setup[] = {
		"sys.path.insert", "sys.path[", "sys.path =", "OMP_",         "OPENBLAS_",    "MKL_", "NPY_",
		"NUMPY_",          "PANDAS_",   "MPLBACKEND", "MPLCONFIGDIR", "MATPLOTLIBRC", NULL
	};
	return mentions_any(code, data_libraries) && !mentions_any(code, library_setup) ? WARM_DATA
											: WARM_BARE;
}

int launch_check_language(const struct box_view *view, const struct language *language, struct error *error)
{
	for (size_t i = 0; i < LENGTH(language->needs) && language->needs[i].program; i++) {
		const char *program = language->needs[i].program;
		if (box_has_program(view, program))
			continue;
		if (g_str_equal(program, WORD_PYTHON))
			program = "python3";
		if (view->box->image)
			return fail(
				error, ERROR_INVALID,
				"image %s has no %s on its PATH, which %s needs. Install it there, or run one of the image's own programs",
				view->spec->image ?: view->box->image->key.id, program, language->name);
		return fail(error, ERROR_INVALID,
			    "%s is not installed: it needs %s. Run `sudo apt install %s` on the host",
			    language->name, program, language->needs[i].package);
	}
	return 0;
}
