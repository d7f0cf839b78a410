#include "gateway/proxy.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "gateway/package_servers.h"
#include "gateway/packages.h"
#include "http/tunnel.h"

enum {
	CONNECT_TIMEOUT_MS = 10000,
	MAX_ADDRESSES_TRIED = 4
};

typedef struct addrinfo addrinfo;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(addrinfo, freeaddrinfo)

/* Returns a non-blocking socket, or -1 with errno set. */
static int connect_to(const struct gateway_client *client, const struct addrinfo *candidate)
{
	cleanup_fd int fd = socket(candidate->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || (connect(fd, candidate->ai_addr, candidate->ai_addrlen) < 0 && errno != EINPROGRESS))
		return -1;
	int number = ETIMEDOUT;
	if (gateway_client_wait(client, fd, POLLOUT, deadline_after_ms(CONNECT_TIMEOUT_MS)))
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &number, &(socklen_t){ sizeof(number) });
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	errno = number;
	return number ? -1 : steal_fd(&fd);
}

static int refuse_destination(struct gateway_call *call, const struct destination *destination,
			      const struct in6_addr *address)
{
	g_autofree char *hint =
		gateway_client_explain_refusal(call->client, destination, address, &call->remedy);
	gateway_call_refuse(call, 403, "%s", hint);
	return -1;
}

/*
 * Returns a connected socket, or -1 after sending the refusal. The name is looked up only once, so the
 * address that is checked is the one connected to.
 */
static int connect_if_allowed(struct gateway_call *call, const struct destination *destination)
{
	const struct policy *policy = &call->client->policy;
	if (!policy_allows_destination(policy, destination))
		return refuse_destination(call, destination, NULL);

	g_autoptr(addrinfo) candidates = NULL;
	g_autofree char *port = g_strdup_printf("%u", destination->port);
	int code =
		getaddrinfo(destination->host, port, &(addrinfo){ .ai_socktype = SOCK_STREAM }, &candidates);
	const char *reason = gai_strerror(code);

	g_autoptr(GArray) host_addresses = list_host_addresses();
	struct in6_addr address = { 0 };
	int tried = 0;
	for (const addrinfo *candidate = candidates; candidate && tried < MAX_ADDRESSES_TRIED;
	     candidate = candidate->ai_next) {
		address = address_of_socket(candidate->ai_addr);
		if (!policy_allows_address(policy, destination, &address, host_addresses))
			continue;
		int fd = connect_to(call->client, candidate);
		if (fd >= 0)
			return fd;
		reason = g_strerror(errno);
		tried++;
	}
	if (candidates && !tried)
		return refuse_destination(call, destination, &address);
	gateway_call_refuse(call, 502, "The sandbox may reach %s on port %s, but the host could not: %s.",
			    destination->host, port, reason);
	return -1;
}

static bool is_proxy_header(const char *line)
{
	static const char *const names[] = { "Host", "Connection", "Keep-Alive", "Proxy-Connection",
					     "Proxy-Authorization" };
	for (size_t i = 0; i < LENGTH(names); i++)
		if (header_value(line, names[i]))
			return true;
	return false;
}

/*
 * Asks the origin to close afterwards. Otherwise the sandbox could reuse the connection for a request that is
 * meant for another host.
 */
static bool forward_head(const struct gateway_call *call, int origin_fd, const char *authority,
			 const char *path)
{
	g_autoptr(GString) head = g_string_new(NULL);
	g_string_printf(head, "%s %s%s %s\r\nHost: %s\r\n", call->method, path[0] == '/' ? "" : "/", path,
			call->version, authority);
	bool upgrades = false;
	for (char **line = call->lines + 1; *line; line++) {
		upgrades |= header_value(*line, "Upgrade") != NULL;
		if (!is_proxy_header(*line))
			g_string_append_printf(head, "%s\r\n", *line);
	}
	g_string_append_printf(head, "Connection: %s\r\n\r\n", upgrades ? "Upgrade" : "close");
	return socket_send_all(call->client, origin_fd, head->str, head->len);
}

void proxy_serve(struct gateway_call *call)
{
	static const char scheme[] = "http://";
	static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
	bool tunnels = g_str_equal(call->method, "CONNECT");
	bool is_url = !tunnels && g_ascii_strncasecmp(call->target, scheme, strlen(scheme)) == 0;
	const char *start = call->target + (is_url ? strlen(scheme) : 0);
	g_autofree char *authority = g_strndup(start, strcspn(start, is_url ? "/?" : ""));

	struct destination destination;
	if (!(tunnels || is_url) || !destination_parse(authority, is_url ? 80 : 0, &destination)) {
		gateway_call_refuse(call, 400,
				    "The sandbox's proxy takes http:// URLs, and CONNECT to HOST:PORT.");
		return;
	}
	const struct policy *policy = &call->client->policy;
	bool is_refused =
		is_url && policy->mode != NETWORK_NONE && !policy_allows_destination(policy, &destination);
	g_autofree char *package_path = is_refused ? apt_find_path(call->target) : NULL;
	if (package_path) {
		packages_serve_path(call, package_path);
		return;
	}
	cleanup_fd int origin_fd = connect_if_allowed(call, &destination);
	if (origin_fd < 0)
		return;
	if (tunnels ? socket_send_all(call->client, call->fd, established, strlen(established))
		    : forward_head(call, origin_fd, authority, start + strlen(authority)))
		tunnel_run(call->fd, origin_fd, call->client->cancel_fd);
}
