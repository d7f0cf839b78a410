#include "cli/local/console.h"

#include <fcntl.h>
#include <signal.h>
#include <termios.h>

#include "base/cleanup.h"
#include "cli/common/print.h"

/*
 * Longer than the run's own grace period. It matters only if a write to a stalled reader blocks this process.
 */
enum {
	FORCED_EXIT_S = 3
};

/* These are global because signal handlers use them. */
static int run_control_pipe[2] = { -1, -1 };
static volatile sig_atomic_t interruption;
static struct termios saved_terminal;
static volatile sig_atomic_t terminal_is_raw;

static void restore_terminal(void)
{
	if (terminal_is_raw)
		tcsetattr(STDIN_FILENO, TCSANOW, &saved_terminal);
	terminal_is_raw = false;
}

static void forward_signal(int number)
{
	int saved_errno = errno;
	struct run_control control = { .kind = RUN_CONTROL_INTERRUPT, .signal = number };
	if (number == SIGWINCH) {
		control.kind = RUN_CONTROL_RESIZE;
		ioctl(STDIN_FILENO, TIOCGWINSZ, &control.size);
	} else if (!interruption) {
		interruption = number;
		alarm(FORCED_EXIT_S);
	}
	(void)!write(run_control_pipe[1], &control, sizeof(control));
	errno = saved_errno;
}

static void force_exit(int number)
{
	restore_terminal();
	die_by(interruption ? interruption : number);
}

/* A signal that our caller had us ignore, as nohup does, stays ignored. */
static void install_handler(int number, void (*handler)(int))
{
	struct sigaction previous;
	if (sigaction(number, NULL, &previous) == 0 && previous.sa_handler != SIG_IGN)
		sigaction(number, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_RESTART }, NULL);
}

static void attach_terminal(struct run_io *io)
{
	io->on_terminal = true;
	ioctl(STDIN_FILENO, TIOCGWINSZ, &io->terminal_size);
	install_handler(SIGWINCH, forward_signal);

	struct termios raw = saved_terminal;
	cfmakeraw(&raw);
	terminal_is_raw = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

void console_attach(struct run_io *io, bool interactive)
{
	/* A background job that reads its terminal is stopped, even if the program never wanted input. */
	signal(SIGTTIN, SIG_IGN);
	io->input_fd = STDIN_FILENO;
	if (pipe2(run_control_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
		return;
	io->run_control_fd = run_control_pipe[0];

	static const int stopping[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	for (size_t i = 0; i < LENGTH(stopping); i++)
		install_handler(stopping[i], forward_signal);
	install_handler(SIGALRM, force_exit);
	if (interactive && tcgetattr(STDIN_FILENO, &saved_terminal) == 0)
		attach_terminal(io);
}

void console_detach(void)
{
	restore_terminal();
}

int console_interruption(void)
{
	return interruption;
}
