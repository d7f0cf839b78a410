#include "images/import/sources.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "images/catalogue.h"
#include "images/import/archives.h"
#include "images/import/rootless.h"
#include "images/import/worker.h"

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static int run_unpacker(const struct image_staging *staging, const struct image_params *params,
			const char *tar, struct error *error)
{
	g_autofree char *cap = g_strdup_printf("%" G_GUINT64_FORMAT, params->max_bytes);
	struct tool tool = { WORDS(IMAGE_WORKER_ARGUMENT, tar ? "tar" : "layers", cap), .input = tar,
			     .is_quiet = true };
	return image_staging_run(staging, params, tool, error);
}

static int copy_and_unpack(const struct image_staging *staging, const struct image_params *params,
			   const char *source, struct error *error)
{
	const char *target = "dir:" SOURCE_FOLDER;
	/* Unless it is asked to be insecure, skopeo goes by registries.conf. */
	struct tool tool = { params->insecure
				     ? WORDS("skopeo", "--tmpdir", staging->path, "copy",
					     "--src-tls-verify=false", source, target)
				     : WORDS("skopeo", "--tmpdir", staging->path, "copy", source, target) };
	return image_staging_run(staging, params, tool, error) < 0
		       ? -1
		       : run_unpacker(staging, params, NULL, error);
}

/*
 * Whether the registry's image is here already under this name; if so, writes ID_FILE. Fetches only the
 * configuration, whose digest is the image's id.
 */
static bool is_up_to_date(const struct image_staging *staging, const struct image_params *params,
			  const char *source)
{
	g_autoptr(json_t) known =
		images_describe(staging->home, params->name ?: params->from, &(struct error){ 0 });
	struct tool tool = { params->insecure ? WORDS("skopeo", "inspect", "--config", "--raw",
						      "--tls-verify=false", source)
					      : WORDS("skopeo", "inspect", "--config", "--raw", source),
			     .output = "configuration", .is_quiet = true };
	g_autofree char *path = g_build_filename(staging->path, tool.output, NULL);
	g_autofree char *text = NULL;
	size_t size;
	if (!known || image_staging_run(staging, params, tool, &(struct error){ 0 }) < 0 ||
	    !g_file_get_contents(path, &text, &size, NULL))
		return false;
	g_autofree char *id = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, (gssize)size);
	return g_str_has_suffix(json_string_value(json_object_get(known, "id")), id) &&
	       create_file_at(staging->fd, ID_FILE, 0600, id, strlen(id)) == 0;
}

static int fetch_from_registry(const struct image_staging *staging, const struct image_params *params,
			       char **name, struct error *error)
{
	*name = image_name_parse(params->from, error);
	if (!*name)
		return -1;
	g_autofree char *source = g_strconcat("docker://", params->from, NULL);
	return is_up_to_date(staging, params, source) ? 0 : copy_and_unpack(staging, params, source, error);
}

static int save_and_unpack(const struct image_staging *staging, const struct image_params *params,
			   const char *name, struct error *error)
{
	struct tool tool = { WORDS("podman", "save", "--format=docker-dir", "--output", SOURCE_FOLDER, "--",
				   name),
			     .is_quiet = true };
	return image_staging_run(staging, params, tool, error) < 0
		       ? -1
		       : run_unpacker(staging, params, NULL, error);
}

static int fetch_from_podman(const struct image_staging *staging, const struct image_params *params,
			     char **name, struct error *error)
{
	*name = image_name_parse(params->from, error);
	return *name ? save_and_unpack(staging, params, params->from, error) : -1;
}

char *images_find_containerfile(const struct image_params *params, struct error *error)
{
	if (!g_file_test(params->from, G_FILE_TEST_IS_DIR)) {
		error_set(error, ERROR_NOT_FOUND, "%s is not a folder", params->from);
		return NULL;
	}
	if (params->containerfile)
		return g_canonicalize_filename(params->containerfile, NULL);
	g_autofree char *context = g_canonicalize_filename(params->from, NULL);
	static const char *const names[] = { "Containerfile", "Dockerfile" };
	for (size_t i = 0; i < LENGTH(names); i++) {
		g_autofree char *path = g_build_filename(context, names[i], NULL);
		if (g_file_test(path, G_FILE_TEST_EXISTS))
			return g_steal_pointer(&path);
	}
	error_set(error, ERROR_NOT_FOUND, "%s holds no Containerfile or Dockerfile; name one with --file",
		  context);
	return NULL;
}

static char **build_command(const struct image_params *params, const char *const *start, const char *file,
			    const char *context)
{
	g_autoptr(GStrvBuilder) line = g_strv_builder_new();
	g_strv_builder_addv(line, (const char **)start);
	if (params->offline)
		g_strv_builder_add(line, "--network=none");
	if (params->insecure)
		g_strv_builder_add(line, "--tls-verify=false");
	g_strv_builder_add_many(line, "--force-rm", "--file", file, context, NULL);
	return g_strv_builder_end(line);
}

/*
 * Podman's store is deleted with the staging folder, so nothing is cached, and the image is written straight
 * to SOURCE_FOLDER.
 */
static int build_rootless(const struct image_staging *staging, const struct image_params *params,
			  const char *file, const char *context, struct error *error)
{
	static const char store[] = ROOTLESS_STORE "/storage";
	static const char target[] = "dir:" ROOTLESS_SOURCE;
	g_auto(GStrv) words = build_command(params,
					    WORDS("podman", "--root", store, "--storage-driver=vfs",
						  "--cgroup-manager=cgroupfs", "--events-backend=none",
						  "--default-mounts-file=/dev/null", "build",
						  "--layers=false", "--tag", target),
					    ROOTLESS_CONTAINERFILE, ROOTLESS_CONTEXT);
	struct tool tool = { (const char *const *)words,
			     .wrapper = WORDS(IMAGE_WORKER_ARGUMENT, ROOTLESS_TASK, context, file) };
	return image_staging_run(staging, params, tool, error) < 0
		       ? -1
		       : run_unpacker(staging, params, NULL, error);
}

static int fetch_by_building(const struct image_staging *staging, const struct image_params *params,
			     char **name, struct error *error)
{
	(void)name;
	g_autofree char *context = g_canonicalize_filename(params->from, NULL);
	g_autofree char *file = images_find_containerfile(params, error);
	if (!file)
		return -1;
	if (params->is_untrusted && geteuid() == 0)
		return build_rootless(staging, params, file, context, error);

	char id[128];
	g_autofree char *id_path = g_build_filename(staging->path, "built", NULL);
	g_auto(GStrv) words =
		build_command(params, WORDS("podman", "build", "--iidfile", id_path), file, context);
	if (image_staging_run(staging, params, (struct tool){ (const char *const *)words }, error) < 0)
		return -1;
	if (read_text_at(AT_FDCWD, id_path, id, sizeof(id)) < 0)
		return fail_errno(error, "read the id of what Podman built");
	return save_and_unpack(staging, params, g_strstrip(id), error);
}

static int fetch_from_archive(const struct image_staging *staging, const struct image_params *params,
			      char **name, struct error *error)
{
	struct archive_source source = { 0 };
	int status = archive_prepare(staging, params, &source, error);
	*name = source.name;
	if (status < 0)
		return -1;
	return source.reference ? copy_and_unpack(staging, params, source.reference, error)
				: run_unpacker(staging, params, params->from, error);
}

int source_fetch(const struct image_staging *staging, const struct image_params *params, char **name,
		 struct error *error)
{
	static int (*const fetchers[])(const struct image_staging *, const struct image_params *, char **,
				       struct error *) = {
		[IMAGE_FROM_REGISTRY] = fetch_from_registry,
		[IMAGE_FROM_PODMAN] = fetch_from_podman,
		[IMAGE_FROM_ARCHIVE] = fetch_from_archive,
		[IMAGE_FROM_BUILD] = fetch_by_building,
	};
	return fetchers[params->source](staging, params, name, error);
}
