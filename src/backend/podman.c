#include "backend/podman.h"

/* What this back end adds to a native one. The back end's `ops` points at the first member. */
struct podman {
	struct backend_ops ops;
	const struct backend_ops *native_ops;
	struct launcher_config launcher;
	struct podman_config config;
	GStringChunk *strings;
};

static void podman_free(struct podman *podman)
{
	g_string_chunk_free(podman->strings);
	g_free(podman);
}

static void podman_close(struct backend *backend, bool wait)
{
	struct podman *podman = (struct podman *)backend->ops;
	podman->native_ops->close(backend, wait);
	podman_free(podman);
}

/* Frees @path. The copy is absolute because Podman is started in another directory. */
static const char *intern_absolute_path(char *path, GStringChunk *strings)
{
	g_autofree char *given = path;
	g_autofree char *absolute = g_canonicalize_filename(given, NULL);
	return g_string_chunk_insert(strings, absolute);
}

static int configure_podman(struct podman_config *podman, const char *runtime, GStringChunk *strings,
			    struct error *error)
{
	char *program = g_find_program_in_path("podman");
	if (!program)
		return fail(error, ERROR_UNAVAILABLE,
			    "Podman is not installed. Run `sudo apt install podman`");
	podman->program = intern_absolute_path(program, strings);
	if (!runtime || !runtime[0])
		return 0;

	g_autofree char *name = g_path_get_basename(runtime);
	podman->is_gvisor = g_str_has_prefix(name, "runsc");
	podman->runtime = g_str_equal(name, runtime) ? g_string_chunk_insert(strings, runtime)
						     : intern_absolute_path(g_strdup(runtime), strings);
	return 0;
}

struct backend *podman_open(const struct launcher_config *config, const char *runtime, struct error *error)
{
	struct podman *podman = g_new0(struct podman, 1);
	podman->strings = g_string_chunk_new(64);
	podman->launcher = *config;
	podman->launcher.podman = &podman->config;
	struct backend *backend = configure_podman(&podman->config, runtime, podman->strings, error) < 0
					  ? NULL
					  : native_open(&podman->launcher, error);
	if (!backend) {
		podman_free(podman);
		return NULL;
	}
	podman->native_ops = backend->ops;
	podman->ops = *backend->ops;
	podman->ops.name = "podman";
	podman->ops.close = podman_close;
	backend->ops = &podman->ops;
	return backend;
}
