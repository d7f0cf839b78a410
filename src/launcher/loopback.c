#include "launcher/loopback.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/frame.h"
#include "base/layout.h"
#include "base/protocol.h"

int loopback_raise(struct error *error)
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	cleanup_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
		return fail_errno(error, "bring up the loopback interface");
	return 0;
}

static int bind_loopback(int type, const char *address, uint16_t port)
{
	struct sockaddr_in place = { AF_INET, htons(port), { inet_addr(address) } };
	cleanup_fd int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	return fd < 0 || bind(fd, (struct sockaddr *)&place, sizeof(place)) < 0 ? -1 : steal_fd(&fd);
}

int loopback_send_egress_sockets(int control_fd, struct error *error)
{
	cleanup_fd int proxy_fd = bind_loopback(SOCK_STREAM, "127.0.0.1", SANDBOX_PROXY_PORT);
	cleanup_fd int resolver_fd = bind_loopback(SOCK_DGRAM, SANDBOX_RESOLVER, 53);
	struct frame_fds fds = { EGRESS_COUNT,
				 { [EGRESS_PROXY] = proxy_fd, [EGRESS_RESOLVER] = resolver_fd } };
	if (proxy_fd < 0 || resolver_fd < 0 || listen(proxy_fd, SOMAXCONN) < 0 ||
	    frame_send(control_fd, &(struct greeting){ .pid = 1 }, sizeof(struct greeting), &fds) < 0)
		return fail_errno(error, "listen on the sandbox's loopback");
	return 0;
}
