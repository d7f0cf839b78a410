/* `sandlot cp`: works out what goes where. transfer.c does the copying. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "cli/client/commands.h"
#include "cli/client/transfer.h"

struct copy {
	const struct rest_client *client;
	const char *destination;
	bool into_folder; /* the destination is a folder, even if it does not exist yet */
};

/* The PATH of SANDBOX:PATH; or NULL for a path on this machine, which has a slash before any colon. */
static const char *path_inside(const char *operand)
{
	size_t length = strcspn(operand, ":/");
	return length > 0 && operand[length] == ':' ? operand + length + 1 : NULL;
}

static int select_sandbox(struct rest_client *client, const char *operand, struct error *error)
{
	g_autofree char *sandbox = g_strndup(operand, strcspn(operand, ":"));
	return rest_client_select_and_start(client, sandbox, error);
}

/* What a source is called in the folder that it goes into: "." if its contents go there instead. */
static char *name_of(const char *source)
{
	g_autofree char *name = g_path_get_basename(source);
	return g_strdup(g_str_equal(name, "..") || g_str_equal(name, "/") ? "." : name);
}

static int copy_in(const struct copy *copy, const char *source, struct error *error)
{
	bool is_stdin = g_str_equal(source, "-");
	cleanup_fd int fd = is_stdin ? dup(STDIN_FILENO) : open(source, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return fail_errno(error, "read %s", source);
	const char *given = path_inside(copy->destination);
	g_autoptr(json_t) existing = transfer_stat(copy->client, given, error);
	if (!existing && error->kind != ERROR_NOT_FOUND)
		return -1;
	if (!copy->into_folder && !transfer_is_folder(existing))
		return transfer_up(copy->client, fd, given, error);
	if (is_stdin)
		return fail(error, ERROR_INVALID, "stdin has no name to take into a folder; name the file");

	g_autoptr(GString) folder =
		existing ? member_bytes(existing, "path", "path_base64") : g_string_new(given);
	g_autofree char *name = name_of(source);
	g_autofree char *path = g_build_filename(folder->str, g_str_equal(name, ".") ? NULL : name, NULL);
	return transfer_up(copy->client, fd, path, error);
}

static int fetch_into(const struct copy *copy, const json_t *entry, const char *folder, const char *name,
		      struct error *error)
{
	cleanup_fd int folder_fd =
		g_mkdir_with_parents(folder, 0777) < 0 ? -1 : open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (folder_fd < 0)
		return fail_errno(error, "copy into %s", folder);
	return transfer_down(copy->client, entry, folder_fd, name, error);
}

static int copy_out(const struct copy *copy, const char *source, struct error *error)
{
	const char *destination = copy->destination;
	if (g_str_equal(destination, "-"))
		return transfer_down_to_fd(copy->client, source[0] ? source : ".", STDOUT_FILENO, error);
	g_autoptr(json_t) entry = transfer_stat(copy->client, source, error);
	if (!entry)
		return -1;

	struct stat status;
	bool exists = stat(destination, &status) == 0;
	if (copy->into_folder || (exists && S_ISDIR(status.st_mode))) {
		g_autofree char *name = name_of(source);
		return fetch_into(copy, entry, destination, name, error);
	}
	/* A device or a pipe is written to, never replaced. */
	if (exists && !S_ISREG(status.st_mode)) {
		cleanup_fd int fd = open(destination, O_WRONLY | O_CLOEXEC);
		return fd < 0 ? fail_errno(error, "write %s", destination)
			      : transfer_down_to_fd(copy->client, source, fd, error);
	}
	cleanup_free char *real = realpath(destination, NULL);
	g_autofree char *folder = g_path_get_dirname(real ?: destination);
	g_autofree char *name = g_path_get_basename(real ?: destination);
	return fetch_into(copy, entry, folder, name, error);
}

static int cp_main(const struct options *options, struct error *error)
{
	if (options_expect_operands(options, 2, UINT_MAX, error) < 0)
		return -1;
	char **sources = options->operands;
	unsigned count = g_strv_length(sources) - 1;
	bool inward = path_inside(sources[count]);
	for (unsigned i = 0; i < count; i++)
		if ((path_inside(sources[i]) != NULL) == inward || !sources[count][0])
			return fail(
				error, ERROR_INVALID,
				"cp goes between this machine and a sandbox: write one side as SANDBOX:PATH, "
				"and a local name with a colon as ./NAME");

	cleanup_rest_client struct rest_client client = { 0 };
	if (rest_client_open(&client, options, error) < 0)
		return -1;
	struct copy copy = { &client, sources[count], count > 1 || g_str_has_suffix(sources[count], "/") };
	for (unsigned i = 0; i < count; i++) {
		if (select_sandbox(&client, inward ? copy.destination : sources[i], error) < 0)
			return -1;
		if ((inward ? copy_in(&copy, sources[i], error)
			    : copy_out(&copy, path_inside(sources[i]), error)) < 0)
			return -1;
	}
	return 0;
}

const struct command cp_command = {
	.name = "cp",
	.scope = FOR_CP,
	.help = "Usage: sandlot cp [OPTIONS] SOURCE... SANDBOX:PATH\n"
		"       sandlot cp [OPTIONS] SANDBOX:PATH... DESTINATION\n\n"
		"Copies files and folders into a sandbox or out of it. PATH starts at /workspace. A source goes inside\n"
		"a destination that is a folder or ends in /, and otherwise takes its name. In a folder, a link is\n"
		"copied unless it leads out of that folder. - is stdin or stdout.\n\n"
		"  sandlot cp data.csv notes.txt work:\n"
		"  sandlot cp project/. work:           # the folder's contents\n"
		"  sandlot cp work:results .\n"
		"  sandlot cp work:report.txt - | less\n\n" SERVER_HELP,
	.run = cp_main,
};
