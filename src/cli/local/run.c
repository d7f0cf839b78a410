/* `sandlot run`: a foreground run of code from a file, an option or stdin. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "cli/local/commands.h"
#include "cli/local/foreground.h"

static GBytes *read_source(const char *path, struct error *error)
{
	cleanup_fd int fd = g_str_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	g_autoptr(GByteArray) code = g_byte_array_new();
	unsigned char bytes[65536];
	ssize_t size = -1;
	while (fd >= 0 && code->len <= REQUEST_MAX_BYTES && (size = read(fd, bytes, sizeof(bytes))) > 0)
		g_byte_array_append(code, bytes, (unsigned)size);
	if (size < 0)
		error_set_errno(error, "read %s", path);
	else if (size > 0)
		error_set(error, ERROR_TOO_LARGE, "%s is larger than the limit of %d MiB", path,
			  REQUEST_MAX_BYTES >> 20);
	return size == 0 ? g_byte_array_free_to_bytes(g_steal_pointer(&code)) : NULL;
}

static int read_script(struct run_request *request, const char *path, const struct options *options,
		       const struct setup *setup, struct error *error)
{
	request->code = read_source(path, error);
	if (!request->code)
		return -1;
	if (g_str_equal(path, "-"))
		return 0;
	if (!option_value(options, OPTION_LANGUAGE))
		request->language = language_of_file(path);
	request->script_name = g_path_get_basename(path);
	/* A file in a shared folder runs where it is, beside the modules that it imports. */
	request->script_path = setup_path_inside(setup, path);
	return 0;
}

static int build_run_request(struct run_request *request, const struct options *options,
			     const struct setup *setup, struct error *error)
{
	const char *code = option_value(options, OPTION_CODE);
	char **operands = options->operands;
	if (code) {
		request->code = g_bytes_new(code, strlen(code));
		request->argv = g_strdupv(operands);
		return 0;
	}
	bool has_file = options->operands_before_dashes > 0;
	if (!has_file && isatty(STDIN_FILENO))
		return fail(error, ERROR_INVALID,
			    "run needs a FILE, -c CODE, or - for code on stdin; see `sandlot run --help`");
	request->argv = g_strdupv(operands + has_file);
	if (read_script(request, has_file ? operands[0] : "-", options, setup, error) < 0)
		return -1;
	/* Otherwise `sandlot run -- job.py` would run nothing, and succeed. */
	if (!has_file && g_bytes_get_size(request->code) == 0)
		return fail(error, ERROR_INVALID,
			    "no code came on stdin; name a FILE before any --, or use -c CODE");
	return 0;
}

static int run_main(const struct options *options, struct error *error)
{
	return run_in_foreground(options, build_run_request, error);
}

const struct command run_command = {
	"run",
	FOR_RUN,
	"Run code in a new sandbox",
	"Usage: sandlot run [OPTIONS] [FILE | -c CODE | -] [-- ARGS...]\n\n"
	"Runs code in a new sandbox, which starts in an empty /workspace, sees the host's /usr read-only and\n"
	"none of your files, and is gone afterwards. The language is --language, else the file's extension,\n"
	"else Python. The default timeout is 60 seconds.\n\n"
	"  sandlot run -c 'print(6 * 7)'\n"
	"  sandlot run --workspace . analyse.py -- data.csv    # work in this folder\n"
	"  sandlot run --output out --expect report.pdf make_report.py\n"
	"  sandlot run --json --timeout 5 --memory 256M solution.cpp\n"
	"  sandlot run --sandbox work analyse.py               # in a sandbox on a server\n\n" EXIT_STATUS_HELP,
	run_main,
	build_run_request,
};
