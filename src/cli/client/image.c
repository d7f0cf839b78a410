#include "cli/client/image.h"

#include <string.h>

#include "base/cleanup.h"
#include "cli/client/commands.h"
#include "cli/client/table.h"
#include "cli/common/print.h"
#include "cli/common/setup.h"

/* Where the images are: the state directory @home; or, if that is NULL, the server behind @client. */
struct image_target {
	const struct options *options;
	char *home;
	struct rest_client client;
};

static void image_target_clear(struct image_target *target)
{
	g_free(target->home);
	rest_client_clear(&target->client);
}

int image_policy_from_options(struct image_policy *policy, const struct options *options, struct error *error)
{
	double megabytes = (double)(IMAGE_DEFAULT_MAX_BYTES >> 20);
	if (option_megabytes(options, OPTION_MAX_IMAGE_SIZE, &megabytes, error) < 0)
		return -1;
	if (megabytes < 1 || megabytes > 1 << 30) {
		error_set(error, ERROR_INVALID, "expected at least 1M");
		return option_blame(options, OPTION_MAX_IMAGE_SIZE,
				    option_value(options, OPTION_MAX_IMAGE_SIZE), error);
	}
	*policy = (struct image_policy){ .max_bytes = (uint64_t)(megabytes * (1 << 20)) };

	const char *rights =
		option_value(options, OPTION_IMAGE_RIGHTS) ?: image_rights_names[IMAGE_RIGHTS_NONE];
	for (; policy->rights < IMAGE_RIGHTS_COUNT; policy->rights++)
		if (g_ascii_strcasecmp(rights, image_rights_names[policy->rights]) == 0)
			return 0;
	error_set(error, ERROR_INVALID, "expected none, pull or build");
	return option_blame(options, OPTION_IMAGE_RIGHTS, rights, error);
}

static int add_image(const struct image_target *target, enum image_source source, const char *from,
		     struct error *error)
{
	const struct options *options = target->options;
	struct image_policy policy;
	if (image_policy_from_options(&policy, options, error) < 0)
		return -1;
	struct image_params params = {
		.source = source,
		.from = from,
		.containerfile = option_value(options, OPTION_CONTAINERFILE),
		.name = option_value(options, OPTION_NAME),
		.insecure = option_value(options, OPTION_INSECURE),
		.offline = option_value(options, OPTION_OFFLINE),
		.max_bytes = policy.max_bytes,
		.log_fd = source == IMAGE_FROM_BUILD || isatty(STDERR_FILENO) ? STDERR_FILENO : 0,
	};
	g_autoptr(json_t) image = target->home ? images_add(target->home, &params, error)
					       : image_add_on_server(&target->client, &params, error);
	return image ? print_member(options, image, "id", error) : -1;
}

/* skopeo's names for the transports are understood too. */
static int add_image_from_operand(const struct image_target *target, enum image_source default_source,
				  struct error *error)
{
	static const struct {
		const char *prefix;
		enum image_source source;
	} transports[] = {
		{ "docker://", IMAGE_FROM_REGISTRY },
		{ "containers-storage:", IMAGE_FROM_PODMAN },
		{ "docker-archive:", IMAGE_FROM_ARCHIVE },
		{ "oci-archive:", IMAGE_FROM_ARCHIVE },
	};
	const char *from = target->options->operands[1];
	for (size_t i = 0; i < LENGTH(transports); i++)
		if (g_str_has_prefix(from, transports[i].prefix))
			return add_image(target, transports[i].source, from + strlen(transports[i].prefix),
					 error);
	return add_image(target, default_source, from, error);
}

static int pull_image(const struct image_target *target, struct error *error)
{
	return add_image_from_operand(target, IMAGE_FROM_REGISTRY, error);
}

static int import_image(const struct image_target *target, struct error *error)
{
	return add_image_from_operand(target, IMAGE_FROM_ARCHIVE, error);
}

static int build_image(const struct image_target *target, struct error *error)
{
	return add_image(target, IMAGE_FROM_BUILD, target->options->operands[1] ?: ".", error);
}

/* Returns a row for each name, since people look for an image by its name. */
static json_t *rows_of(const json_t *images)
{
	json_t *rows = json_array();
	for (size_t i = 0; i < json_array_size(images); i++) {
		const json_t *image = json_array_get(images, i);
		const json_t *names = json_object_get(image, "names");
		const char *id = member_text(image, "id");
		g_autofree char *short_id = g_strndup(strchr(id, ':') ? strchr(id, ':') + 1 : id, 12);
		g_autofree char *size =
			g_format_size_full((guint64)json_integer_value(json_object_get(image, "size_bytes")),
					   G_FORMAT_SIZE_IEC_UNITS);
		for (size_t n = 0; n < MAX(json_array_size(names), 1); n++)
			json_array_append_new(
				rows, json_pack("{sO? ss ss ss ss}", "name", json_array_get(names, n), "id",
						short_id, "size", size, "user", member_text(image, "user"),
						"added", member_text(image, "created_at")));
	}
	return rows;
}

static int list_images(const struct image_target *target, struct error *error)
{
	static const struct column columns[] = {
		{ "NAME", "name" }, { "ID", "id" },       { "SIZE", "size" },
		{ "USER", "user" }, { "ADDED", "added" }, { NULL },
	};
	g_autoptr(json_t) reply =
		target->home ? images_list(target->home, error)
			     : rest_client_call(&target->client, "GET", "/v1/images", NULL, error);
	if (!reply)
		return -1;
	json_t *images = target->home ? reply : json_object_get(reply, "items");
	g_autoptr(json_t) rows =
		option_value(target->options, OPTION_JSON) ? json_incref(images) : rows_of(images);
	return print_items(target->options, rows, columns, error);
}

static int remove_one(const struct image_target *target, const char *name, struct error *error)
{
	if (target->home)
		return option_value(target->options, OPTION_PURGE_IMAGE)
			       ? images_purge(target->home, name, error)
			       : images_remove(target->home, name, error);
	g_autofree char *path = escaped_path("/v1/images/", name, "");
	return discard_reply(rest_client_call(&target->client, "DELETE", path, NULL, error));
}

static int remove_all(const struct image_target *target, struct error *error)
{
	int status = 0;
	for (char **name = target->options->operands + 1; *name; name++) {
		if (remove_one(target, *name, error) == 0)
			continue;
		say("%s", error->message);
		status = EXIT_SANDLOT_FAILED;
	}
	return status;
}

static const struct image_action {
	const char *name;
	unsigned least, most; /* operands, the action's name included */
	int (*perform)(const struct image_target *target, struct error *error);
} actions[] = {
	{ "pull", 2, 2, pull_image }, { "import", 2, 2, import_image },  { "build", 1, 2, build_image },
	{ "ls", 1, 1, list_images },  { "rm", 2, UINT_MAX, remove_all },
};

static int image_main(const struct options *options, struct error *error)
{
	cleanup_with(image_target_clear) struct image_target target = { .options = options };
	for (const struct image_action *action = actions; action < actions + LENGTH(actions); action++) {
		if (g_strcmp0(options->operands[0], action->name) != 0)
			continue;
		target.home = option_value(options, OPTION_URL) ? NULL : server_state_dir(options);
		if (options_expect_operands(options, action->least, action->most, error) < 0 ||
		    (!target.home && rest_client_open(&target.client, options, error) < 0))
			return -1;
		return action->perform(&target, error);
	}
	return fail(error, ERROR_INVALID,
		    "image needs pull, import, build, ls or rm; see `sandlot image --help`");
}

const struct command image_command = {
	.name = "image",
	.scope = FOR_IMAGE,
	.help = "Usage: sandlot image pull [--name NAME] REFERENCE\n"
		"       sandlot image import [--name NAME] ARCHIVE | containers-storage:NAME\n"
		"       sandlot image build --name NAME [--file FILE] [FOLDER]\n"
		"       sandlot image ls\n"
		"       sandlot image rm NAME...\n\n"
		"Manages the OCI images that --image can name. An archive is one from `docker save` or `podman save`, or a\n"
		"tar of a root. The first three print the image's id. An image in use cannot be removed.\n\n"
		"  sandlot image pull python:3.13-slim\n"
		"  sandlot run --image python:3.13-slim script.py\n\n"
		"The images are those of the state directory, by default ~/.local/state/sandlot, which your own server\n"
		"shares. With --url or SANDLOT_URL they are that server's.\n",
	.run = image_main,
};
