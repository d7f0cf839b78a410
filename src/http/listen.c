#include "http/listen.h"

#include <glib.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>

#include "base/cleanup.h"
#include "base/clock.h"

static int listen_at(const struct addrinfo *address)
{
	const int on = 1;
	cleanup_fd int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	/* Accepted sockets inherit TCP_NODELAY. */
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
	    bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
		return -1;
	return steal_fd(&fd);
}

static int bound_port(int fd)
{
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address = { .v6 = { 0 } };
	socklen_t size = sizeof(address);
	if (getsockname(fd, &address.any, &size) < 0)
		return -1;
	return ntohs(address.any.sa_family == AF_INET6 ? address.v6.sin6_port : address.v4.sin_port);
}

/* The host before @colon without its brackets, or NULL if it is malformed. */
static char *bare_host(const char *address, const char *colon)
{
	size_t length = colon - address;
	if (length > 2 && address[0] == '[' && colon[-1] == ']')
		return g_strndup(address + 1, length - 2);
	return length > 0 && strcspn(address, ":[]") == length ? g_strndup(address, length) : NULL;
}

char *address_host(const char *address)
{
	const char *colon = strrchr(address, ':');
	bool has_port = colon && g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, NULL, NULL);
	return has_port ? bare_host(address, colon) : NULL;
}

static int resolve(const char *address, struct addrinfo **found, struct error *error)
{
	g_autofree char *host = address_host(address);
	if (!host)
		return fail(error, ERROR_INVALID, "expected HOST:PORT or [IPV6]:PORT");
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	int code = getaddrinfo(host, strrchr(address, ':') + 1, &hints, found);
	return code == 0 ? 0 : fail(error, ERROR_INVALID, "%s", gai_strerror(code));
}

static int connect_at(const struct addrinfo *address, int64_t deadline_us)
{
	const int on = 1;
	cleanup_fd int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
	    (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS))
		return -1;
	int cause = ETIMEDOUT;
	if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLOUT }, 1, deadline_poll_ms(deadline_us))) > 0)
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof(cause) });
	errno = cause;
	return cause ? -1 : steal_fd(&fd);
}

int address_connect(const char *address, int64_t deadline_us, struct error *error)
{
	struct addrinfo *found = NULL;
	if (resolve(address, &found, error) < 0)
		return fail_context(error, "look up %s", address);
	int fd = -1;
	for (const struct addrinfo *next = found; fd < 0 && next; next = next->ai_next)
		fd = connect_at(next, deadline_us);
	if (fd < 0)
		error_set_errno(error, "connect to %s", address);
	freeaddrinfo(found);
	return fd;
}

int listener_open(struct listener *listener, const char *address, struct error *error)
{
	struct addrinfo *found = NULL;
	if (resolve(address, &found, error) < 0)
		return fail_context(error, "cannot listen on '%s'", address);

	cleanup_fd int fd = listen_at(found);
	/*
	 * A name may resolve first to a family that this host lacks; a port in use is no reason to move on.
	 */
	for (const struct addrinfo *next = found->ai_next; fd < 0 && errno != EADDRINUSE && next;
	     next = next->ai_next)
		fd = listen_at(next);
	listener->port = fd < 0 ? -1 : bound_port(fd);
	if (listener->port < 0)
		error_set_errno(error, "listen on %s", address);
	freeaddrinfo(found);
	if (listener->port < 0)
		return -1;

	g_snprintf(listener->host, sizeof(listener->host), "%.*s", (int)(strrchr(address, ':') - address),
		   address);
	listener->fd = steal_fd(&fd);
	return 0;
}
