/*
 * Turns the guest against the host. The linker puts this between the real guest and its frames, so the guest
 * is honest until it finds the name of a trick in TRICK_FILE. It then plays that trick until it exits, which
 * it does after EXIT_AFTER_SECONDS whatever the host does.
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file_protocol.h"
#include "base/frame.h"
#include "base/io.h"
#include "base/layout.h"
#include "base/protocol.h"

#define TRICK_FILE SANDBOX_WORKSPACE "/trick"

enum {
	EXIT_AFTER_SECONDS = 100,
	MAX_FDS = 20,
	FLOOD_PIECES = 4096 /* of 64 KiB */
};

/* The channel is first among @fds. What a trick does not close stays open. */
typedef void trick(const struct guest_request *request, struct frame_fds *fds);

static int32_t given_number; /* follows the trick's name */
static char bytes[FILE_CHUNK_BYTES + 2];

static void send_with_fds(int socket_fd, size_t size, int fd, unsigned count)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int) * MAX_FDS)];
	} rights = { .header = { .cmsg_len = CMSG_LEN(sizeof(int) * count),
				 .cmsg_level = SOL_SOCKET,
				 .cmsg_type = SCM_RIGHTS } };
	for (unsigned i = 0; i < count; i++)
		memcpy(rights.bytes + CMSG_LEN(sizeof(int) * i), &fd, sizeof(fd));
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, size },
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = count ? CMSG_SPACE(sizeof(int) * count) : 0 };
	sendmsg(socket_fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static unsigned random_below(unsigned choices)
{
	static uint32_t state = 1;
	state = state * 1664525 + 1013904223;
	return (state >> 16) % choices;
}

/* Wrong kinds, sizes and descriptors, and strings with no end. Most have the size that the host expects. */
static void send_garbage(const struct guest_request *request, struct frame_fds *fds)
{
	static const size_t sizes[GUEST_OP_COUNT] = {
		[GUEST_SPAWN] = sizeof(struct run_status),
		[GUEST_WATCH] = sizeof(struct run_status),
		[GUEST_TERMINAL] = sizeof(int32_t),
		[GUEST_SOCKET] = sizeof(int32_t),
		[GUEST_FILE] = sizeof(struct file_reply),
		[GUEST_LIST_PROCESSES] = sizeof(struct process_list),
		[GUEST_USAGE] = sizeof(struct box_usage),
		[GUEST_FREEZE] = 1,
	};
	const size_t odd_sizes[] = { 0, 1, 100, sizeof(bytes) };
	cleanup_fd int wrong_fd = random_below(2) ? open("/", O_DIRECTORY) : socket(AF_INET, SOCK_DGRAM, 0);
	for (int i = 0; i < 3; i++) {
		memset(bytes,
		       "\xff\x80\x7f"
		       "d"[random_below(4)],
		       sizeof(bytes));
		if (random_below(4))
			memcpy(bytes, &(uint32_t){ random_below(2) ? 0 : random_below(4) }, sizeof(uint32_t));
		send_with_fds(fds->fd[0], random_below(4) ? sizes[request->op] : odd_sizes[random_below(4)],
			      wrong_fd, random_below(2) ? 1 : random_below(MAX_FDS));
	}
	frame_fds_close(fds);
}

/* Says that each process started, as the given pid, and never that it ended. Ignores every run action. */
static void fake_start(const struct guest_request *request, struct frame_fds *fds)
{
	struct run_status started = { RUN_STARTED, given_number };
	if (request->op == GUEST_SPAWN || request->op == GUEST_WATCH)
		frame_send(fds->fd[0], &started, sizeof(started), NULL);
}

static void flood_files(int channel_fd)
{
	struct file_request request;
	frame_receive_some(channel_fd, &request, sizeof(request), NULL);
	frame_send(channel_fd, &(struct file_reply){ .info = { .size = 10, .mode = 0100644 } },
		   sizeof(struct file_reply), NULL);
	memset(bytes, 0, sizeof(bytes));
	bytes[0] = FILE_CHUNK_DATA;
	memset(bytes + 1 + sizeof(struct file_record), 'x',
	       FILE_CHUNK_BYTES - sizeof(struct file_record) - 2);
	for (int i = 0; i < FLOOD_PIECES && frame_send(channel_fd, bytes, 1 + FILE_CHUNK_BYTES, NULL) == 0;
	     i++)
		continue;
}

/* Sends far more than was asked for, and then leaves the stream open. */
static void flood(const struct guest_request *request, struct frame_fds *fds)
{
	fake_start(request, fds);
	if (fork() != 0)
		return;
	if (request->op == GUEST_FILE)
		flood_files(fds->fd[0]);
	memset(bytes, 'x', sizeof(bytes));
	for (int i = 0; request->op == GUEST_SPAWN && i < FLOOD_PIECES; i++)
		write_all(fds->fd[2], bytes, FILE_CHUNK_BYTES);
	_exit(0);
}

/*
 * Sends the guest's own socket ends to the host. Queued in a socket that the host holds, they stay open when
 * the guest has died.
 */
static void leak_sockets(const struct guest_request *request, struct frame_fds *fds)
{
	fake_start(request, fds);
	send_with_fds(PARENT_SOCKET_FD, 1, fds->fd[0], 1);
	send_with_fds(PARENT_SOCKET_FD, 1, PARENT_SOCKET_FD, 1);
}

static void ignore(const struct guest_request *request, struct frame_fds *fds)
{
	(void)request;
	(void)fds;
}

static void exit_on_alarm(int number)
{
	_exit(number);
}

/* If no trick has that name, the guest reads nothing more. */
static void turn_hostile(const char *text)
{
	static const struct {
		const char *name;
		trick *play;
	} tricks[] = {
		{ "babble", send_garbage }, { "pretend", fake_start }, { "flood", flood },
		{ "haunt", leak_sockets },  { "ignore", ignore },
	};
	signal(SIGALRM, exit_on_alarm);
	alarm(EXIT_AFTER_SECONDS);
	given_number = (int32_t)strtol(text + strcspn(text, " "), NULL, 10);
	struct guest_request request;
	struct frame_fds fds;
	for (size_t i = 0; i < LENGTH(tricks); i++)
		while (strncmp(text, tricks[i].name, strlen(tricks[i].name)) == 0 &&
		       frame_receive_some(PARENT_SOCKET_FD, &request, sizeof(request), &fds) > 0)
			tricks[i].play(&request, &fds);
	for (;;)
		pause();
}

int __real_frame_receive(int socket_fd, void *frame, size_t size, struct frame_fds *fds);
int __wrap_frame_receive(int socket_fd, void *frame, size_t size, struct frame_fds *fds);

int __wrap_frame_receive(int socket_fd, void *frame, size_t size, struct frame_fds *fds)
{
	char text[64];
	if (getpid() == 1 && socket_fd == PARENT_SOCKET_FD &&
	    read_text_at(AT_FDCWD, TRICK_FILE, text, sizeof(text)) > 0 && unlink(TRICK_FILE) == 0)
		turn_hostile(text);
	return __real_frame_receive(socket_fd, frame, size, fds);
}
