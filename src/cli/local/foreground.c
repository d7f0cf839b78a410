#include "cli/local/foreground.h"

#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "cli/common/command.h"
#include "cli/common/print.h"
#include "cli/local/console.h"
#include "cli/local/missing_file.h"
#include "cli/local/output_saver.h"

static int print_output(void *user, enum stream stream, const char *bytes, size_t size)
{
	struct foreground *foreground = user;
	if (stream == STREAM_STDERR) {
		print_error_bytes(bytes, size);
		return 0;
	}
	foreground->failed = print_bytes(bytes, size, &foreground->error) < 0;
	return foreground->failed ? -1 : 0;
}

static void save_files(void *user, const struct box_view *view, const struct inventory *before)
{
	struct foreground *foreground = user;
	foreground->failed |=
		output_saver_save_files(&foreground->saver, view, before, &foreground->error) < 0;
}

static void attach_streams(struct run_io *io, struct run_request *request)
{
	struct stat output = { 0 };
	struct stat errors = { 0 };
	fstat(STDOUT_FILENO, &output);
	fstat(STDERR_FILENO, &errors);
	io->on_output = print_output;
	/* Two pipes to one place would lose the order in which the program wrote. */
	request->merge_output = output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
	if (S_ISFIFO(output.st_mode) && !request->merge_output && !io->on_terminal)
		io->stdout_pipe_fd = STDOUT_FILENO;
}

static int exit_status(const struct run_result *result)
{
	switch (result->outcome) {
	case OUTCOME_TIMEOUT:
		return EXIT_TIMEOUT;
	case OUTCOME_MISSING_OUTPUT:
		return EXIT_MISSING_OUTPUT;
	case OUTCOME_UNAVAILABLE:
		return EXIT_SANDLOT_FAILED;
	default:
		if (result->outcome == OUTCOME_MEMORY && result->exit_code == 0)
			return EXIT_BY_SIGNAL + SIGKILL;
		if (result->signal)
			return EXIT_BY_SIGNAL + result->signal;
		return result->exit_code >= 0 ? result->exit_code : EXIT_SANDLOT_FAILED;
	}
}

static char *find_missing_file(const struct foreground *foreground, const struct run_result *result)
{
	const struct run_request *request = foreground->request;
	if (result->outcome != OUTCOME_ERROR || result->limit || foreground->server_result)
		return NULL;
	g_autofree char *error_output =
		capture_tail(&result->output[request->merge_output ? STREAM_STDOUT : STREAM_STDERR]);
	return missing_file_on_host(foreground->setup,
				    request->script_name ? foreground->options->operands[0] : NULL,
				    error_output);
}

/*
 * Prints notices and hints. Unless stderr is a terminal, a hint is printed only if Sandlot ended the run, so
 * that a script reads the program's own stderr.
 */
static void print_advice(const struct foreground *foreground, const struct run_result *result)
{
	bool at_terminal = isatty(STDERR_FILENO);
	bool ended_by_us = foreground->request->task || result->outcome == OUTCOME_UNAVAILABLE ||
			   result->outcome == OUTCOME_MISSING_OUTPUT ||
			   (result->limit && result->outcome != OUTCOME_OK);
	bool hint_is_printed = option_value(foreground->options, OPTION_JSON);
	/* In a new sandbox a notice means a refused key or a weaker limit, so it is always shown. */
	if (result->notice && !hint_is_printed &&
	    (at_terminal || !option_value(foreground->options, OPTION_SANDBOX)))
		say("%s", result->notice);
	/* What went wrong in an interactive shell may be long past by the time that it exits. */
	bool wants_advice = at_terminal && foreground->options->scope != FOR_SHELL;
	g_autofree char *missing = wants_advice ? find_missing_file(foreground, result) : NULL;
	if (missing)
		say("`%s` is on the host, where the sandbox cannot see it; share its folder with --workspace DIR, or use --mount HOST:GUEST.",
		    missing);
	else if (result->hint && !hint_is_printed && (wants_advice || ended_by_us))
		say("%s", result->hint);
	if (at_terminal && !option_value(foreground->options, OPTION_OUTPUT))
		warn_of_dropped(result, foreground->server_result ||
						option_value(foreground->options, OPTION_WORKSPACE));
	unsigned skipped_links =
		option_value(foreground->options, OPTION_WORKSPACE) ? 0 : foreground->saver.skipped_links;
	if (skipped_links)
		say("not kept: %u symbolic link%s that may lead out of the folder. Use --workspace DIR to keep every link.",
		    skipped_links, skipped_links > 1 ? "s" : "");
}

static int report_result(struct foreground *foreground, const struct run_result *result, struct error *error)
{
	if (option_value(foreground->options, OPTION_JSON)) {
		g_autoptr(json_t) object = foreground->server_result ? json_incref(foreground->server_result)
								     : run_result_to_json(result);
		g_autoptr(GString) line = json_to_line(object);
		if (print_bytes(line->str, line->len, error) < 0)
			return -1;
	}
	if (result->outcome == OUTCOME_CANCELLED && poll(&(struct pollfd){ .fd = STDOUT_FILENO }, 1, 0) > 0)
		die_by(SIGPIPE);
	print_advice(foreground, result);
	if (foreground->failed) {
		*error = foreground->error;
		return -1;
	}
	if (output_saver_save_charts(&foreground->saver, result, error) < 0)
		return -1;
	if (console_interruption() && (result->signal || result->exit_code < 0))
		die_by(console_interruption());
	return exit_status(result);
}

int foreground_prepare(struct foreground *foreground, struct setup *setup, struct run_request *request,
		       request_builder *build_request, struct error *error)
{
	const struct options *options = foreground->options;
	foreground->setup = setup;
	foreground->request = request;
	if (setup_from_options(setup, options, error) < 0 ||
	    request_from_options(request, options, error) < 0 ||
	    build_request(request, options, setup, error) < 0)
		return -1;
	return output_saver_open(&foreground->saver, option_value(options, OPTION_OUTPUT),
				 setup->config.mounts, error);
}

int foreground_execute(struct foreground *foreground, struct run_request *request,
		       foreground_executor *execute, struct error *error)
{
	const struct options *options = foreground->options;
	struct run_io io = { RUN_IO_INIT, .on_finish = save_files, .user = foreground };
	console_attach(&io, options->scope == FOR_SHELL);
	request->all_files = option_value(options, OPTION_OUTPUT);
	if (!option_value(options, OPTION_JSON)) {
		attach_streams(&io, request);
		request->skip_file_list = !request->all_files &&
					  (!isatty(STDERR_FILENO) || option_value(options, OPTION_WORKSPACE));
	}

	cleanup_result struct run_result result = RUN_RESULT_INIT;
	int status = execute(foreground, request, &io, &result, error);
	console_detach();
	if (status == 0)
		status = report_result(foreground, &result, error);
	else if (foreground->failed)
		*error = foreground->error;
	json_decref(foreground->server_result);
	return status;
}

struct local_run {
	const struct setup *setup;
	struct engine *engine;
};

static int execute_locally(struct foreground *foreground, const struct run_request *request,
			   const struct run_io *io, struct run_result *result, struct error *error)
{
	const struct local_run *local = foreground->user;
	int status = engine_run(local->engine, 0, &local->setup->spec, request, io, result, error);
	engine_close(local->engine, false);
	return status;
}

int run_in_foreground(const struct options *options, request_builder *build_request, struct error *error)
{
	cleanup_setup struct setup setup = { 0 };
	cleanup_request struct run_request request = RUN_REQUEST_INIT;
	struct local_run local = { &setup };
	struct foreground foreground = { .options = options, .user = &local };
	if (foreground_prepare(&foreground, &setup, &request, build_request, error) < 0)
		return -1;
	setup.config.commands_only = request.command || request.program;
	setup.config.images_only = setup.spec.image != NULL;
	local.engine = engine_open(&setup.config, error);
	return local.engine ? foreground_execute(&foreground, &request, execute_locally, error) : -1;
}
