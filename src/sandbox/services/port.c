#include "sandbox/services/port.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "backend/process.h"
#include "base/layout.h"

enum {
	CONNECT_TIMEOUT_MS = 20000,
	PROBE_TIMEOUT_MS = 500
};

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static union address loopback(int family, uint32_t port)
{
	if (family == AF_INET)
		return (union address){ .v4 = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } } };
	return (union address){ .v6 = { AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT } };
}

/*
 * The slot ports lie in the kernel's ephemeral range, and a socket whose own port is the one that it calls
 * connects to itself.
 */
static bool is_self_connected(int fd, uint32_t port)
{
	union address own = { .v6 = { 0 } };
	return getsockname(fd, &own.any, &(socklen_t){ sizeof(own) }) == 0 && ntohs(own.v4.sin_port) == port;
}

/* Returns 0, or an errno. */
static int connect_loopback(int fd, int family, uint32_t port, int cancel_fd, int timeout_ms)
{
	/*
	 * Without SO_REUSEADDR, the port that this socket is given would be closed to servers for a minute
	 * after.
	 */
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	union address address = loopback(family, port);
	if (connect(fd, &address.any, sizeof(address)) < 0 && errno != EINPROGRESS)
		return errno;

	struct pollfd watch[] = { { fd, POLLOUT }, { cancel_fd, POLLRDHUP } };
	if (TEMP_FAILURE_RETRY(poll(watch, LENGTH(watch), timeout_ms)) <= 0 || !watch[0].revents)
		return ETIMEDOUT;
	int number = 0;
	getsockopt(fd, SOL_SOCKET, SO_ERROR, &number, &(socklen_t){ sizeof(number) });
	if (number != 0 || !is_self_connected(fd, port))
		return number;
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 }, sizeof(struct linger));
	return ECONNREFUSED;
}

static int connect_within(struct box *box, uint32_t port, int cancel_fd, int timeout_ms, struct error *error)
{
	static const int families[] = { AF_INET, AF_INET6 };
	for (size_t i = 0; i < LENGTH(families); i++) {
		cleanup_fd int fd = box_open_socket(box, families[i], error);
		if (fd < 0 && families[i] == AF_INET)
			return -1;
		int number = fd < 0 ? EAFNOSUPPORT
				    : connect_loopback(fd, families[i], port, cancel_fd, timeout_ms);
		if (number == 0)
			return steal_fd(&fd);
		if (number == ETIMEDOUT)
			return fail(error, ERROR_TIMEOUT,
				    "port %u of the sandbox is not accepting connections", port);
	}
	return fail(error, ERROR_NOT_FOUND, "nothing is listening on port %u of the sandbox", port);
}

int port_connect(struct box *box, uint32_t port, int cancel_fd, struct error *error)
{
	/*
	 * The proxy's port is refused, or a preview's client, who may need no token, would reach the
	 * operator's indexes and the allowed hosts.
	 */
	if (port == SANDBOX_PROXY_PORT)
		return fail(error, ERROR_DENIED,
			    "port %u is the sandbox's way out, and is closed to visitors", port);
	return connect_within(box, port, cancel_fd, CONNECT_TIMEOUT_MS, error);
}

bool port_is_listening(struct box *box, uint32_t port)
{
	struct error error;
	cleanup_fd int fd = connect_within(box, port, -1, PROBE_TIMEOUT_MS, &error);
	return fd >= 0 || error.kind == ERROR_TIMEOUT;
}
