/*
 * Pulling or building an image when a new sandbox asks for it, as Daytona does. Here the caller needs the
 * image rights for that.
 */
#include "api/daytona/daytona.h"
#include "base/layout.h"
#include "images/import/uploaded.h"

enum {
	DIGEST_DIGITS = 24
};

static const char *images_home(const struct http_call *call)
{
	return api_of(call)->engine->images_home;
}

static struct image_params params_of(const struct http_call *call, enum image_source source)
{
	return (struct image_params){ source, .max_bytes = api_of(call)->images.max_bytes,
				      .cancel_fd = http_hangup_fd(call) };
}

static bool image_exists(const struct http_call *call, const char *name)
{
	g_autoptr(json_t) image = images_describe(images_home(call), name, &(struct error){ 0 });
	return image;
}

json_t *daytona_image_user(const struct http_call *call, const char *image)
{
	g_autoptr(json_t) found =
		image ? images_describe(images_home(call), image, &(struct error){ 0 }) : NULL;
	return json_string(json_string_value(json_object_get(found, "user")) ?: SANDBOX_USER);
}

/* If the caller may not pull images, a missing image is left for the engine to report. */
int daytona_fetch_image(const struct http_call *call, const char *name, struct error *error)
{
	if (api_check_image_rights(call, IMAGE_RIGHTS_PULL, error) < 0 || image_exists(call, name))
		return 0;
	struct image_params params = params_of(call, IMAGE_FROM_REGISTRY);
	params.from = name;
	g_autoptr(json_t) image = images_add(images_home(call), &params, error);
	return image ? 0 : -1;
}

/*
 * The SDKs send an image's name as a Dockerfile with only a FROM line. Returns that name, or NULL for any
 * other Dockerfile.
 */
static char *image_if_only_from(const char *dockerfile)
{
	static const char pattern[] = "\\A\\x{feff}?(?:\\s|#.*+)*+FROM[ \\t]+(\\S++)(?:\\s|#.*+)*+\\z";
	g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_CASELESS, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	return g_regex_match(regex, dockerfile, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

char *daytona_requested_image(const json_t *given)
{
	const char *name = json_string_value(json_object_get(given, "imageName"));
	const char *dockerfile =
		json_string_value(json_object_get(json_object_get(given, "buildInfo"), "dockerfileContent"));
	g_autofree char *wanted = name ? g_strdup(name) : image_if_only_from(dockerfile ?: "");
	return g_strcmp0(wanted, DAYTONA_DEFAULT_SNAPSHOT) == 0 ? NULL : g_steal_pointer(&wanted);
}

char *daytona_build_image(const struct http_call *call, const char *dockerfile, struct error *error)
{
	char *base = image_if_only_from(dockerfile);
	if (base)
		return base;
	if (api_check_image_rights(call, IMAGE_RIGHTS_BUILD, error) < 0)
		return NULL;
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, dockerfile, -1);
	g_autofree char *name = g_strdup_printf("daytona-build:%.*s", DIGEST_DIGITS, digest);
	if (image_exists(call, name))
		return g_steal_pointer(&name);

	g_autoptr(GBytes) text = g_bytes_new(dockerfile, strlen(dockerfile));
	struct image_params params = params_of(call, IMAGE_FROM_BUILD);
	params.name = name;
	g_autoptr(json_t) image =
		uploaded_build(images_home(call), &(struct build_files){ text }, params, error);
	return image ? g_steal_pointer(&name) : NULL;
}
