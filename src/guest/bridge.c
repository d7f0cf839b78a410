#include "guest/bridge.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include "base/io.h"

/* The bridge's descriptors. */
enum {
	HOST_FD,
	MASTER_FD,
	FINISH_FD,
	BRIDGE_FD_COUNT
};

/* The index of stdout among a GUEST_SPAWN's descriptors. */
enum {
	FIRST_STREAM = 2
};

#define FINISH_SIGNAL SIGTERM

static ssize_t copy_output(void)
{
	char bytes[16384];
	ssize_t size = read(MASTER_FD, bytes, sizeof(bytes));
	return size > 0 && write_all(HOST_FD, bytes, (size_t)size) < 0 ? 0 : size;
}

/* Input waits here while the program is not reading, so that its output still flows. */
struct input {
	char bytes[1024];
	size_t start, end;
};

static bool read_input(struct input *input)
{
	ssize_t size = read(HOST_FD, input->bytes, sizeof(input->bytes));
	input->start = 0;
	input->end = size > 0 ? (size_t)size : 0;
	return size > 0 || (size < 0 && errno == EAGAIN);
}

static void write_input(struct input *input)
{
	ssize_t size = write(MASTER_FD, input->bytes + input->start, input->end - input->start);
	input->start += size > 0 ? (size_t)size : 0;
}

static void copy_both_ways(void)
{
	struct input input = { 0 };
	for (;;) {
		bool has_input = input.start < input.end;
		struct pollfd watched[] = { [HOST_FD] = { has_input ? -1 : HOST_FD, POLLIN },
					    [MASTER_FD] = { MASTER_FD,
							    has_input ? POLLIN | POLLOUT : POLLIN },
					    [FINISH_FD] = { FINISH_FD, POLLIN } };
		poll(watched, LENGTH(watched), -1);
		if (watched[FINISH_FD].revents || (watched[HOST_FD].revents && !read_input(&input)))
			break;
		if (watched[MASTER_FD].revents & POLLOUT)
			write_input(&input);
		if (watched[MASTER_FD].revents & ~POLLOUT && copy_output() <= 0 && errno != EAGAIN)
			break;
	}
	while (copy_output() > 0)
		continue;
}

static int set_window(int master_fd, struct window window)
{
	return ioctl(master_fd, TIOCSWINSZ, &(struct winsize){ window.rows, window.columns });
}

int bridge_start(struct bridge *bridge, struct window window, struct frame_fds *fds)
{
	char path[32];
	cleanup_fd int master_fd = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	if (master_fd < 0 || unlockpt(master_fd) < 0 || ptsname_r(master_fd, path, sizeof(path)) != 0 ||
	    set_window(master_fd, window) < 0)
		return -1;
	cleanup_fd int terminal_fd = open(path, O_RDWR | O_NOCTTY | O_CLOEXEC);

	/* The guest has this signal blocked, so the child cannot miss it. */
	sigset_t finish;
	sigemptyset(&finish);
	sigaddset(&finish, FINISH_SIGNAL);
	sigprocmask(SIG_BLOCK, &finish, NULL);
	pid_t pid = terminal_fd < 0 ? -1 : fork();
	if (pid < 0)
		return -1;
	if (pid == 0) {
		int kept[] = { fds->fd[FIRST_STREAM], master_fd, signalfd(-1, &finish, 0) };
		if (keep_only_fds(kept, BRIDGE_FD_COUNT) == 0)
			copy_both_ways();
		_exit(0);
	}
	*bridge = (struct bridge){ pid, steal_fd(&master_fd) };
	for (int i = FIRST_STREAM; i < fds->count; i++)
		if (dup3(terminal_fd, fds->fd[i], O_CLOEXEC) < 0)
			return -1;
	return 0;
}

void bridge_resize(const struct bridge *bridge, struct window window, pid_t session)
{
	if (bridge->master_fd >= 0 && set_window(bridge->master_fd, window) == 0)
		kill(-session, SIGWINCH);
}

void bridge_finish(const struct bridge *bridge)
{
	if (bridge->pid)
		kill(bridge->pid, FINISH_SIGNAL);
}

void bridge_clear(struct bridge *bridge)
{
	bridge_finish(bridge);
	close_fd(&bridge->master_fd);
}
