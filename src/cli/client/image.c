#include "cli/client/image.h"

#include <string.h>

#include "base/cleanup.h"
#include "cli/client/commands.h"
#include "cli/client/table.h"
#include "cli/common/print.h"
#include "cli/common/setup.h"

/* The state directory, unless @remote has been opened. */
struct shelf {
	const struct options *options;
	char *home;
	struct remote remote;
};

static void shelf_clear(struct shelf *shelf)
{
	g_free(shelf->home);
	remote_clear(&shelf->remote);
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

static int add(const struct shelf *shelf, enum image_source source, const char *from, struct error *error)
{
	const struct options *options = shelf->options;
	struct image_policy policy;
	if (image_policy_from_options(&policy, options, error) < 0)
		return -1;
	struct image_params order = {
		.source = source,
		.from = from,
		.containerfile = option_value(options, OPTION_CONTAINERFILE),
		.name = option_value(options, OPTION_NAME),
		.insecure = option_value(options, OPTION_INSECURE),
		.offline = option_value(options, OPTION_OFFLINE),
		.max_bytes = policy.max_bytes,
		.log_fd = source == IMAGE_FROM_BUILD || isatty(STDERR_FILENO) ? STDERR_FILENO : 0,
	};
	g_autoptr(json_t) image = shelf->home ? images_add(shelf->home, &order, error)
					      : image_add_remote(&shelf->remote, &order, error);
	return image ? print_member(options, image, "id", error) : -1;
}

/* skopeo's names for the transports are understood too. */
static int add_from(const struct shelf *shelf, enum image_source usual, struct error *error)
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
	const char *from = shelf->options->operands[1];
	for (size_t i = 0; i < LENGTH(transports); i++)
		if (g_str_has_prefix(from, transports[i].prefix))
			return add(shelf, transports[i].source, from + strlen(transports[i].prefix), error);
	return add(shelf, usual, from, error);
}

static int pull(const struct shelf *shelf, struct error *error)
{
	return add_from(shelf, IMAGE_FROM_REGISTRY, error);
}

static int import(const struct shelf *shelf, struct error *error)
{
	return add_from(shelf, IMAGE_FROM_ARCHIVE, error);
}

static int build(const struct shelf *shelf, struct error *error)
{
	return add(shelf, IMAGE_FROM_BUILD, shelf->options->operands[1] ?: ".", error);
}

/* One for each name, as people look for an image by its name. */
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

static int list(const struct shelf *shelf, struct error *error)
{
	static const struct column columns[] = {
		{ "NAME", "name" }, { "ID", "id" },       { "SIZE", "size" },
		{ "USER", "user" }, { "ADDED", "added" }, { NULL },
	};
	g_autoptr(json_t) reply = shelf->home ? images_list(shelf->home, error)
					      : remote_call(&shelf->remote, "GET", "/v1/images", NULL, error);
	if (!reply)
		return -1;
	json_t *images = shelf->home ? reply : json_object_get(reply, "items");
	g_autoptr(json_t) rows =
		option_value(shelf->options, OPTION_JSON) ? json_incref(images) : rows_of(images);
	return print_items(shelf->options, rows, columns, error);
}

static int remove_one(const struct shelf *shelf, const char *name, struct error *error)
{
	if (shelf->home)
		return option_value(shelf->options, OPTION_PURGE_IMAGE)
			       ? images_purge(shelf->home, name, error)
			       : images_remove(shelf->home, name, error);
	g_autofree char *path = remote_path("/v1/images/", name, "");
	return remote_done(remote_call(&shelf->remote, "DELETE", path, NULL, error));
}

static int remove_all(const struct shelf *shelf, struct error *error)
{
	int status = 0;
	for (char **name = shelf->options->operands + 1; *name; name++) {
		if (remove_one(shelf, *name, error) == 0)
			continue;
		say("%s", error->message);
		status = EXIT_SANDLOT_FAILED;
	}
	return status;
}

static const struct action {
	const char *name;
	unsigned least, most; /* operands, with its own name */
	int (*perform)(const struct shelf *shelf, struct error *error);
} actions[] = {
	{ "pull", 2, 2, pull }, { "import", 2, 2, import },        { "build", 1, 2, build },
	{ "ls", 1, 1, list },   { "rm", 2, UINT_MAX, remove_all },
};

static int manage(const struct options *options, struct error *error)
{
	cleanup_with(shelf_clear) struct shelf shelf = { .options = options };
	for (const struct action *action = actions; action < actions + LENGTH(actions); action++) {
		if (g_strcmp0(options->operands[0], action->name) != 0)
			continue;
		shelf.home = option_value(options, OPTION_URL) ? NULL : server_state_dir(options);
		if (options_expect_operands(options, action->least, action->most, error) < 0 ||
		    (!shelf.home && remote_open(&shelf.remote, options, error) < 0))
			return -1;
		return action->perform(&shelf, error);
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
	.run = manage,
};
