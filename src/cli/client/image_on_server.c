/* Adding an image to a server: by a pull there, or by sending an archive or a build context. */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/tree.h"
#include "cli/client/image.h"

static json_t *send_archive(const struct rest_client *client, const struct image_params *params,
			    struct error *error)
{
	struct stat status;
	cleanup_fd int fd = open(params->from, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0) {
		error_set_errno(error, "read %s", params->from);
		return NULL;
	}
	if (S_ISDIR(status.st_mode)) {
		error_set(error, ERROR_INVALID, "%s is a folder; a server takes a tar of it", params->from);
		return NULL;
	}
	g_autofree char *path = params->name ? escaped_path("/v1/images/import?name=", params->name, "")
					     : g_strdup("/v1/images/import");
	struct http_request request = { .method = "POST",
					.url = path,
					.body_fd = fd,
					.body_size = S_ISREG(status.st_mode) ? status.st_size
									     : HTTP_SIZE_UNKNOWN };
	return rest_client_send(client, request, NULL, error);
}

struct build_context {
	const char *folder;
	json_t *files, *executables;
	uint64_t bytes;
	struct error *error;
};

static json_t *read_file(const char *path, struct error *error)
{
	g_autofree char *data = NULL;
	size_t size;
	g_autoptr(GError) problem = NULL;
	if (!g_file_get_contents(path, &data, &size, &problem)) {
		error_set(error, ERROR_INVALID, "%s", problem->message);
		return NULL;
	}
	g_autofree char *encoded = g_base64_encode((const guchar *)data, size);
	return json_pack("{ss}", "base64", encoded);
}

static int add_file(struct build_context *context, const struct tree_entry *entry)
{
	if (!S_ISREG(entry->status.stx_mode) || !g_utf8_validate(entry->path, -1, NULL))
		return fail(
			context->error, ERROR_INVALID,
			"%s: a server builds only from plain files with UTF-8 names; build here, and import the result",
			entry->path);
	context->bytes += entry->status.stx_size;
	if (context->bytes > IMAGE_CONTEXT_MAX_BYTES)
		return fail(context->error, ERROR_TOO_LARGE,
			    "a server builds from at most %d MiB; build here, and import the result",
			    IMAGE_CONTEXT_MAX_BYTES >> 20);
	if (entry->status.stx_mode & S_IXUSR)
		json_array_append_new(context->executables, json_string(entry->path));
	g_autofree char *path = g_build_filename(context->folder, entry->path, NULL);
	return json_object_set_new(context->files, entry->path, read_file(path, context->error));
}

static enum tree_step add_entry(const struct tree_entry *entry, void *user)
{
	if (S_ISDIR(entry->status.stx_mode))
		return g_str_equal(entry->path, ".git") ? TREE_SKIP : TREE_CONTINUE;
	return add_file(user, entry) < 0 ? TREE_STOP : TREE_CONTINUE;
}

static json_t *send_build(const struct rest_client *client, const struct image_params *params,
			  struct error *error)
{
	g_autofree char *path = images_find_containerfile(params, error);
	json_t *containerfile = path ? read_file(path, error) : NULL;
	if (!containerfile)
		return NULL;
	g_autofree char *folder = g_build_filename(params->from, ".", NULL);
	struct build_context context = { folder, json_object(), json_array(), .error = error };
	g_autoptr(json_t) body =
		json_pack("{so so so so sb sb}", "name", text_or_null(params->name), "containerfile",
			  containerfile, "files", context.files, "executables", context.executables,
			  "offline", params->offline, "insecure", params->insecure);
	error_set(error, ERROR_TOO_LARGE, "%s is too deep", params->from);
	if (tree_walk(AT_FDCWD, folder, add_entry, &context) != TREE_WALKED)
		return NULL;
	return rest_client_call(client, "POST", "/v1/images/build", json_incref(body), error);
}

json_t *image_add_on_server(const struct rest_client *client, const struct image_params *params,
			    struct error *error)
{
	if (params->source == IMAGE_FROM_ARCHIVE)
		return send_archive(client, params, error);
	if (params->source == IMAGE_FROM_BUILD)
		return send_build(client, params, error);
	if (params->source == IMAGE_FROM_PODMAN) {
		error_set(error, ERROR_INVALID,
			  "a server cannot see Podman's store here; import a file from `podman save`");
		return NULL;
	}
	json_t *body = json_pack("{so so sb}", "reference", text_or_null(params->from), "name",
				 text_or_null(params->name), "insecure", params->insecure);
	return rest_client_call(client, "POST", "/v1/images/pull", body, error);
}
