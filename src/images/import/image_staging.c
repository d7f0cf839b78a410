#include "images/import/image_staging.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "backend/backend.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/state_dir.h"
#include "images/import/worker.h"
#include "launcher/client.h"
#include "launcher/storage/disk.h"
#include "launcher/storage/folder.h"

enum {
	KEPT_LOG_BYTES = 600,
	MEASURE_INTERVAL_MS = 500,
	END_GRACE_MS = 5000,
	TOOL_COPIES = 3, /* a tool may hold an archive, its contents, and its own copy of them */
};

struct tool_context {
	const char *folder;
	const struct image_params *params;
	int output_fd;
};

/* SIGTERM lets Podman end a build's container. */
static void prepare_child(void *unused)
{
	(void)unused;
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0);
}

static bool is_worker(const struct tool *tool)
{
	return g_str_equal(tool->argv[0], IMAGE_WORKER_ARGUMENT);
}

static pid_t spawn_tool(const struct tool_context *context, const struct tool *tool, int log_fd,
			struct error *error)
{
	/* No program is looked for in a place that a sandbox could write to. */
	g_autofree char *program =
		is_worker(tool) ? g_strdup("/proc/self/exe") : native_find_program(tool->argv[0]);
	if (!program)
		return fail(error, ERROR_UNAVAILABLE, "this needs %s. Run `sudo apt install %s`",
			    tool->argv[0], tool->argv[0]);
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	if (tool->wrapper) {
		g_strv_builder_add(words, "/proc/self/exe");
		g_strv_builder_addv(words, (const char **)tool->wrapper);
	}
	g_strv_builder_add(words, program);
	g_strv_builder_addv(words, (const char **)tool->argv + !is_worker(tool));
	g_auto(GStrv) argv = g_strv_builder_end(words);
	g_auto(GStrv) env = g_environ_unsetenv(g_get_environ(), "SANDLOT_API_KEY");

	cleanup_fd int input_fd = open(tool->input ?: "/dev/null", O_RDONLY | O_CLOEXEC);
	if (input_fd < 0)
		return fail_errno(error, "open %s", tool->input);
	GPid pid;
	g_autoptr(GError) problem = NULL;
	if (!g_spawn_async_with_fds(context->folder, argv, env, G_SPAWN_DO_NOT_REAP_CHILD, prepare_child,
				    NULL, &pid, input_fd,
				    context->output_fd >= 0 ? context->output_fd : log_fd, log_fd, &problem))
		return fail(error, ERROR_UNAVAILABLE, "start %s: %s", program, problem->message);
	return pid;
}

/* Returns whether there may be more. @log keeps the end, where a reason would be. */
static bool read_log(int fd, int copy_fd, GString *log)
{
	char text[4096];
	ssize_t size = read(fd, text, sizeof(text));
	if (size <= 0)
		return false;
	if (copy_fd > 0)
		write_all(copy_fd, text, (size_t)size);
	g_string_append_len(log, text, size);
	if (log->len > KEPT_LOG_BYTES)
		g_string_erase(log, 0, (gssize)(log->len - KEPT_LOG_BYTES));
	return true;
}

static int supervise_tool(const struct tool_context *context, const struct tool *tool, int pidfd, int log_fd,
			  GString *log, struct error *error)
{
	const struct image_params *params = context->params;
	struct pollfd watched[] = { { log_fd, POLLIN },
				    { pidfd, POLLIN },
				    { params->cancel_fd ?: -1, POLLRDHUP } };
	int64_t measure_us = deadline_after_ms(MEASURE_INTERVAL_MS);
	for (;;) {
		poll(watched, LENGTH(watched), deadline_poll_ms(measure_us));
		if (watched[2].revents)
			return fail(error, ERROR_CANCELLED, "the caller has gone");
		if (watched[0].revents && !read_log(log_fd, tool->is_quiet ? 0 : params->log_fd, log))
			watched[0].fd = -1;
		if (watched[1].revents && !watched[0].revents)
			return 0;
		if (clock_now_us() < measure_us)
			continue;
		/* The image worker enforces the limit itself. */
		if (!is_worker(tool) &&
		    disk_measure(AT_FDCWD, context->folder, 0) / TOOL_COPIES > params->max_bytes)
			return fail(error, ERROR_TOO_LARGE,
				    "the image is larger than %" G_GUINT64_FORMAT " MiB (--max-image-size)",
				    params->max_bytes >> 20);
		measure_us = deadline_after_ms(MEASURE_INTERVAL_MS);
	}
}

static int fail_tool(const struct image_params *params, const struct tool *tool, int status, GString *log,
		     struct error *error)
{
	g_autofree char *text = g_strstrip(g_utf8_make_valid(log->str, (gssize)log->len));
	const char *last_line = strrchr(text, '\n');
	int kind = WIFEXITED(status) ? WEXITSTATUS(status) - WORKER_FAILED : -1;
	if (is_worker(tool) && kind >= 0 && kind < ERROR_KIND_COUNT)
		return fail(error, (enum error_kind)kind, "%s", text);
	if (is_worker(tool))
		return fail(error, ERROR_INTERNAL, "unpacking ended with status %#x. %s", (unsigned)status,
			    text);
	/* This is all that a caller sees of what the failed step printed. */
	if (params->is_untrusted)
		return fail(error, ERROR_INVALID, "%s failed, ending with: %s", tool->argv[0],
			    g_strdelimit(text, "\r\n", ' '));
	/* skopeo's last line is a log record with the reason. Podman's reason starts at its last "Error". */
	const char *record = strstr(last_line ?: text, " level=fatal msg=");
	const char *reason = record ? strchr(record, '"') : g_strrstr(text, "Error: ");
	return fail(error, ERROR_INVALID, "%s failed: %s", tool->argv[0], reason ?: text);
}

static int run_tool(const struct tool_context *context, const struct tool *tool, struct error *error)
{
	cleanup_pair int pipe_fds[2] = { -1, -1 };
	if (pipe2(pipe_fds, O_CLOEXEC) < 0)
		return fail_errno(error, "make a pipe");
	pid_t pid = spawn_tool(context, tool, pipe_fds[1], error);
	if (pid < 0)
		return -1;
	close_fd(&pipe_fds[1]);

	cleanup_fd int pidfd = pidfd_open(pid, 0);
	g_autoptr(GString) log = g_string_new(NULL);
	int supervised = pidfd < 0 ? fail_errno(error, "watch %s", tool->argv[0])
				   : supervise_tool(context, tool, pidfd, pipe_fds[0], log, error);
	if (supervised < 0) {
		kill(pid, SIGTERM);
		poll(&(struct pollfd){ pidfd, POLLIN }, 1, END_GRACE_MS);
		kill(pid, SIGKILL);
	}
	int status = -1;
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	return supervised < 0 ? -1 : status == 0 ? 0 : fail_tool(context->params, tool, status, log, error);
}

int image_staging_run(const struct image_staging *staging, const struct image_params *params,
		      struct tool tool, struct error *error)
{
	cleanup_fd int output_fd =
		tool.output ? openat(staging->fd, tool.output, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
	if (tool.output && output_fd < 0)
		return fail_errno(error, "write to the state directory");
	return run_tool(&(struct tool_context){ staging->path, params, output_fd }, &tool, error);
}

int image_staging_open(struct image_staging *staging, const char *home, struct error *error)
{
	char name[SANDBOX_NAME_SIZE];
	cleanup_fd int state_fd = state_dir_open(home, error);
	if (state_fd < 0)
		return -1;
	if (mkdirat(state_fd, IMAGES_FOLDER, 0700) < 0 && errno != EEXIST)
		return fail_errno(error, "write to the state directory %s", home);
	staging->fd = folder_open_empty(state_fd, name, error);
	if (staging->fd < 0)
		return -1;
	cleanup_free char *absolute_home = realpath(home, NULL);
	staging->home = home;
	staging->path = g_build_filename(absolute_home ?: home, SCRATCH_FOLDER, name, NULL);
	return 0;
}

void image_staging_clear(struct image_staging *staging)
{
	if (staging->fd < 0)
		return;
	/* A child that another thread is starting may share the descriptor. */
	flock(staging->fd, LOCK_UN);
	close_fd(&staging->fd);
	g_clear_pointer(&staging->path, g_free);
	struct tool sweep = { .argv = (const char *[]){ IMAGE_WORKER_ARGUMENT, "sweep", NULL } };
	run_tool(&(struct tool_context){ staging->home, &(struct image_params){ 0 }, -1 }, &sweep,
		 &(struct error){ 0 });
}
