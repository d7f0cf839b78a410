/* The routes that list, pull, import, build and remove images. */
#include "api/rest/rest.h"
#include "api/rest/routes.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "cluster/cluster.h"
#include "images/import/uploaded.h"

static const char *images_home(const struct http_call *call)
{
	return api_of(call)->engine->images_home;
}

int route_list_images(struct http_call *call, struct error *error)
{
	if (rest_allow_query(call, error) < 0)
		return -1;
	return rest_reply_items(call, cluster_collect(call, COLLECTION_IMAGES, NULL, error), error);
}

int route_get_image(struct http_call *call, struct error *error)
{
	json_t *image = rest_allow_query(call, error) < 0
				? NULL
				: images_describe(images_home(call), http_param(call, "name"), error);
	return image ? http_reply_json(call, 200, image, error) : -1;
}

int route_remove_image(struct http_call *call, struct error *error)
{
	if (api_check_image_rights(call, IMAGE_RIGHTS_PULL, error) < 0 || rest_allow_query(call, error) < 0)
		return -1;
	return images_remove(images_home(call), http_param(call, "name"), error);
}

struct image_request {
	char *name;
	char *reference;
	bool insecure, offline;
	struct build_files build;
};

static void image_request_clear(struct image_request *request)
{
	g_free(request->name);
	g_free(request->reference);
	g_bytes_unref(request->build.containerfile);
	json_decref(request->build.files);
	g_strfreev(request->build.executables);
}

#define AT(member) offsetof(struct image_request, member)

static struct image_params params_of(const struct http_call *call, enum image_source source,
				     const struct image_request *request)
{
	return (struct image_params){
		.source = source,
		.from = request->reference,
		.name = request->name,
		.insecure = request->insecure,
		.offline = request->offline,
		.max_bytes = api_of(call)->images.max_bytes,
		.cancel_fd = http_hangup_fd(call),
	};
}

static int reply_added(struct http_call *call, json_t *image, struct error *error)
{
	return image ? http_reply_json(call, 201, image, error) : -1;
}

int route_pull_image(struct http_call *call, struct error *error)
{
	static const struct field fields[] = {
		{ "reference", read_string, AT(reference) },
		{ "name", read_string, AT(name) },
		{ "insecure", read_boolean, AT(insecure) },
		{ NULL },
	};
	cleanup_with(image_request_clear) struct image_request request = { 0 };
	if (api_check_image_rights(call, IMAGE_RIGHTS_PULL, error) < 0 || rest_allow_query(call, error) < 0 ||
	    rest_read_body(call, &(struct field_set){ fields, &request }, 1, error) < 0)
		return -1;
	if (!request.reference)
		return fail(error, ERROR_INVALID,
			    "`reference` is needed, such as docker.io/library/debian:12");
	struct image_params params = params_of(call, IMAGE_FROM_REGISTRY, &request);
	return reply_added(call, images_add(images_home(call), &params, error), error);
}

static int write_archive(void *user, const void *data, size_t size, struct error *error)
{
	return write_all(*(int *)user, data, size) < 0 ? fail_errno(error, "save the archive") : 0;
}

int route_import_image(struct http_call *call, struct error *error)
{
	cleanup_image_staging struct image_staging staging = IMAGE_STAGING_INIT;
	if (api_check_image_rights(call, IMAGE_RIGHTS_PULL, error) < 0 ||
	    rest_allow_query(call, error, "name") < 0 ||
	    image_staging_open(&staging, images_home(call), error) < 0)
		return -1;
	cleanup_with(image_request_clear) struct image_request request = { 0 };
	request.name = g_strdup(http_query(call, "name"));
	cleanup_fd int fd = uploaded_archive_create(&staging, &request.reference, error);
	struct image_params params = params_of(call, IMAGE_FROM_ARCHIVE, &request);
	if (fd < 0 || http_body_to_sink(call, (int64_t)params.max_bytes, write_archive, &fd, error) < 0)
		return -1;
	return reply_added(call, images_add(images_home(call), &params, error), error);
}

int route_build_image(struct http_call *call, struct error *error)
{
	static const struct field fields[] = {
		{ "name", read_string, AT(name) },
		{ "containerfile", read_content, AT(build.containerfile) },
		{ "files", read_json, AT(build.files) },
		{ "executables", read_strings, AT(build.executables) },
		{ "offline", read_boolean, AT(offline) },
		{ "insecure", read_boolean, AT(insecure) },
		{ NULL },
	};
	if (api_check_image_rights(call, IMAGE_RIGHTS_BUILD, error) < 0 || rest_allow_query(call, error) < 0)
		return -1;
	cleanup_with(image_request_clear) struct image_request request = { 0 };
	g_autoptr(json_t) body = http_body_json(call, 2LL * IMAGE_CONTEXT_MAX_BYTES, error);
	if (!body || fields_read(body, &(struct field_set){ fields, &request }, 1, error) < 0)
		return -1;
	if (!request.name || !request.build.containerfile)
		return fail(error, ERROR_INVALID, "`name` and `containerfile` are needed");
	struct image_params params = params_of(call, IMAGE_FROM_BUILD, &request);
	return reply_added(call, uploaded_build(images_home(call), &request.build, params, error), error);
}
