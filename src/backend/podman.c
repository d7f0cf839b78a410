/*
 * The Podman back end: a launcher that has Podman put each guest in a container (launcher/keeper.h). Files,
 * images, limits and the way out are the launcher's as ever, so the table is the native one.
 */
#include "backend/podman.h"

static struct backend_ops podman_ops;

/* Podman runs in another directory. */
static const char *keep_absolute(char *path, GStringChunk *strings)
{
	g_autofree char *given = path;
	g_autofree char *absolute = g_canonicalize_filename(given, NULL);
	return g_string_chunk_insert(strings, absolute);
}

static int configure(struct podman_config *podman, const char *runtime, GStringChunk *strings,
		     struct error *error)
{
	char *program = g_find_program_in_path("podman");
	if (!program)
		return fail(error, ERROR_UNAVAILABLE,
			    "Podman is not installed. Run `sudo apt install podman`");
	podman->program = keep_absolute(program, strings);
	if (!runtime || !runtime[0])
		return 0;

	g_autofree char *name = g_path_get_basename(runtime);
	podman->is_gvisor = g_str_has_prefix(name, "runsc");
	podman->runtime = g_str_equal(name, runtime) ? g_string_chunk_insert(strings, runtime)
						     : keep_absolute(g_strdup(runtime), strings);
	return 0;
}

struct backend *podman_open(struct podman_setup *setup, const struct launcher_config *config,
			    const char *runtime, GStringChunk *strings, struct error *error)
{
	setup->launcher = *config;
	setup->launcher.podman = &setup->podman;
	if (configure(&setup->podman, runtime, strings, error) < 0)
		return NULL;
	struct backend *backend = native_open(&setup->launcher, error);
	if (!backend)
		return NULL;
	podman_ops = *backend->ops;
	podman_ops.name = "podman";
	backend->ops = &podman_ops;
	return backend;
}
