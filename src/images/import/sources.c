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

static int unpack(const struct image_staging *staging, const struct image_params *order, const char *tar,
		  struct error *error)
{
	g_autofree char *cap = g_strdup_printf("%" G_GUINT64_FORMAT, order->max_bytes);
	struct tool tool = { WORDS(IMAGE_WORKER_ARGUMENT, tar ? "tar" : "layers", cap), .input = tar,
			     .is_quiet = true };
	return image_staging_run(staging, order, tool, error);
}

static int copy_and_unpack(const struct image_staging *staging, const struct image_params *order,
			   const char *source, struct error *error)
{
	const char *target = "dir:" SOURCE_FOLDER;
	/* Unless it is asked to be insecure, skopeo goes by registries.conf. */
	struct tool tool = { order->insecure
				     ? WORDS("skopeo", "--tmpdir", staging->path, "copy",
					     "--src-tls-verify=false", source, target)
				     : WORDS("skopeo", "--tmpdir", staging->path, "copy", source, target) };
	return image_staging_run(staging, order, tool, error) < 0 ? -1 : unpack(staging, order, NULL, error);
}

/* Asks the registry for the configuration alone, whose digest is the image's id. */
static bool is_known(const struct image_staging *staging, const struct image_params *order,
		     const char *source)
{
	g_autoptr(json_t) known =
		images_describe(staging->home, order->name ?: order->from, &(struct error){ 0 });
	struct tool tool = { order->insecure ? WORDS("skopeo", "inspect", "--config", "--raw",
						     "--tls-verify=false", source)
					     : WORDS("skopeo", "inspect", "--config", "--raw", source),
			     .output = "configuration", .is_quiet = true };
	g_autofree char *path = g_build_filename(staging->path, tool.output, NULL);
	g_autofree char *text = NULL;
	size_t size;
	if (!known || image_staging_run(staging, order, tool, &(struct error){ 0 }) < 0 ||
	    !g_file_get_contents(path, &text, &size, NULL))
		return false;
	g_autofree char *id = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, (gssize)size);
	return g_str_has_suffix(json_string_value(json_object_get(known, "id")), id) &&
	       create_file_at(staging->fd, ID_FILE, 0600, id, strlen(id)) == 0;
}

static int pull(const struct image_staging *staging, const struct image_params *order, char **name,
		struct error *error)
{
	*name = image_name_parse(order->from, error);
	if (!*name)
		return -1;
	g_autofree char *source = g_strconcat("docker://", order->from, NULL);
	return is_known(staging, order, source) ? 0 : copy_and_unpack(staging, order, source, error);
}

static int save_and_unpack(const struct image_staging *staging, const struct image_params *order,
			   const char *name, struct error *error)
{
	struct tool tool = { WORDS("podman", "save", "--format=docker-dir", "--output", SOURCE_FOLDER, "--",
				   name),
			     .is_quiet = true };
	return image_staging_run(staging, order, tool, error) < 0 ? -1 : unpack(staging, order, NULL, error);
}

static int take_from_podman(const struct image_staging *staging, const struct image_params *order,
			    char **name, struct error *error)
{
	*name = image_name_parse(order->from, error);
	return *name ? save_and_unpack(staging, order, order->from, error) : -1;
}

char *images_find_containerfile(const struct image_params *order, struct error *error)
{
	if (!g_file_test(order->from, G_FILE_TEST_IS_DIR)) {
		error_set(error, ERROR_NOT_FOUND, "%s is not a folder", order->from);
		return NULL;
	}
	if (order->containerfile)
		return g_canonicalize_filename(order->containerfile, NULL);
	g_autofree char *context = g_canonicalize_filename(order->from, NULL);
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

static char **build_command(const struct image_params *order, const char *const *start, const char *file,
			    const char *context)
{
	g_autoptr(GStrvBuilder) line = g_strv_builder_new();
	g_strv_builder_addv(line, (const char **)start);
	if (order->offline)
		g_strv_builder_add(line, "--network=none");
	if (order->insecure)
		g_strv_builder_add(line, "--tls-verify=false");
	g_strv_builder_add_many(line, "--force-rm", "--file", file, context, NULL);
	return g_strv_builder_end(line);
}

/* Its store goes with the workshop, so nothing is cached, and the image is written straight out. */
static int build_rootless(const struct image_staging *staging, const struct image_params *order,
			  const char *file, const char *context, struct error *error)
{
	static const char store[] = ROOTLESS_STORE "/storage";
	static const char target[] = "dir:" ROOTLESS_SOURCE;
	g_auto(GStrv) words = build_command(order,
					    WORDS("podman", "--root", store, "--storage-driver=vfs",
						  "--cgroup-manager=cgroupfs", "--events-backend=none",
						  "--default-mounts-file=/dev/null", "build",
						  "--layers=false", "--tag", target),
					    ROOTLESS_CONTAINERFILE, ROOTLESS_CONTEXT);
	struct tool tool = { (const char *const *)words,
			     .through = WORDS(IMAGE_WORKER_ARGUMENT, ROOTLESS_TASK, context, file) };
	return image_staging_run(staging, order, tool, error) < 0 ? -1 : unpack(staging, order, NULL, error);
}

static int build(const struct image_staging *staging, const struct image_params *order, char **name,
		 struct error *error)
{
	(void)name;
	g_autofree char *context = g_canonicalize_filename(order->from, NULL);
	g_autofree char *file = images_find_containerfile(order, error);
	if (!file)
		return -1;
	if (order->is_callers && geteuid() == 0)
		return build_rootless(staging, order, file, context, error);

	char id[128];
	g_autofree char *id_path = g_build_filename(staging->path, "built", NULL);
	g_auto(GStrv) words =
		build_command(order, WORDS("podman", "build", "--iidfile", id_path), file, context);
	if (image_staging_run(staging, order, (struct tool){ (const char *const *)words }, error) < 0)
		return -1;
	if (read_text_at(AT_FDCWD, id_path, id, sizeof(id)) < 0)
		return fail_errno(error, "read the id of what Podman built");
	return save_and_unpack(staging, order, g_strstrip(id), error);
}

static int import(const struct image_staging *staging, const struct image_params *order, char **name,
		  struct error *error)
{
	struct archive_source source = { 0 };
	int status = archive_prepare(staging, order, &source, error);
	*name = source.name;
	if (status < 0)
		return -1;
	return source.reference ? copy_and_unpack(staging, order, source.reference, error)
				: unpack(staging, order, order->from, error);
}

int source_fetch(const struct image_staging *staging, const struct image_params *order, char **name,
		 struct error *error)
{
	static int (*const fetchers[])(const struct image_staging *, const struct image_params *, char **,
				       struct error *) = {
		[IMAGE_FROM_REGISTRY] = pull,
		[IMAGE_FROM_PODMAN] = take_from_podman,
		[IMAGE_FROM_ARCHIVE] = import,
		[IMAGE_FROM_BUILD] = build,
	};
	return fetchers[order->source](staging, order, name, error);
}
