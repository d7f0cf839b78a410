#include "guest/become.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/layout.h"

static int save_script(const struct job *job, struct error *error)
{
	char folder[64];
	snprintf(folder, sizeof(folder), SANDBOX_CODE "/%u", job->tag);
	mkdir(folder, 0700);
	cleanup_fd int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (folder_fd < 0 || (job->script_name[0] && create_file_at(folder_fd, job->script_name, 0644,
								    job->script, job->script_size) < 0))
		return fail_errno(error, "save the script in %s", folder);
	return 0;
}

int become_job(const struct job *job, const int *fds, int fd_count, int kept_fd, struct error *error)
{
	if (fd_count != 2 + job->has_stdin + job->has_driver_socket)
		return fail(error, ERROR_INTERNAL, "the job came with the wrong descriptors");
	if (save_script(job, error) < 0)
		return -1;
	if (chdir(job->cwd) < 0) {
		error_set_errno(error, "cwd %s", job->cwd);
		error->kind = ERROR_INVALID;
		return -1;
	}
	if ((setsid() < 0 && getsid(0) != getpid()) || (job->on_terminal && ioctl(fds[0], TIOCSCTTY, 0) < 0))
		return fail_errno(error, "start a session");

	int wanted[5] = { job->has_stdin ? fds[2] : open("/dev/null", O_RDONLY | O_CLOEXEC), fds[0], fds[1] };
	int count = 3;
	if (job->has_driver_socket)
		wanted[count++] = fds[fd_count - 1];
	wanted[count] = kept_fd;
	if (keep_only_fds(wanted, count + 1) < 0)
		return fail_errno(error, "set up descriptors");

	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	environ = job->env;
	return count;
}

noreturn void become_program(const struct job *job)
{
	/* Python, whose warm worker may be the caller, ignores these, and exec would pass that on. */
	signal(SIGPIPE, SIG_DFL);
	signal(SIGXFSZ, SIG_DFL);
	execvp(job->argv[0], job->argv);

	int number = errno;
	dprintf(STDERR_FILENO, "%s: %s\n", job->argv[0],
		number == ENOENT ? "command not found" : strerror(number));
	_exit(number == ENOENT ? 127 : 126);
}
