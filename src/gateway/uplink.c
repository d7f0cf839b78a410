#include "gateway/uplink.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <grp.h>
#include <net/ethernet.h>
#include <net/if_arp.h>
#include <netinet/if_ether.h>
#include <poll.h>
#include <signal.h>
#include <stdnoreturn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "gateway/packets.h"
#include "gateway/tap.h"
#include "launcher/ids/identity.h"
#include "util/thread.h"

enum {
	FRAME_MAX_BYTES = ETH_HLEN + 65535,
	PASST_BUFFER_BYTES = 16 << 20,
	START_TIMEOUT_MS = 10000,
	HOST_ADDRESSES_CACHE_MS = 1000
};

struct uplink {
	const struct gateway_client *client;
	int tap_fd;
	int passt_fd;
	pid_t passt;
	GThread *outward;
	GThread *inward;
};

/*
 * The state of one forwarding thread: its copy of the host's addresses, and a frame with passt's length
 * prefix.
 */
struct direction {
	GArray *host_addresses;
	int64_t host_addresses_expiry_us;
	uint32_t length; /* big-endian */
	uint8_t frame[FRAME_MAX_BYTES];
};

static void direction_free(struct direction **direction)
{
	g_clear_pointer(&(*direction)->host_addresses, g_array_unref);
	g_free(*direction);
}

static bool send_to_passt(const struct uplink *uplink, struct direction *direction, size_t size)
{
	direction->length = htonl((uint32_t)size);
	return write_all(uplink->passt_fd, (uint8_t *)direction + offsetof(struct direction, length),
			 sizeof(direction->length) + size) == 0;
}

/* Returns the frame's size, or 0. */
static size_t receive_from_passt(const struct uplink *uplink, struct direction *direction)
{
	if (recv(uplink->passt_fd, &direction->length, sizeof(direction->length), MSG_WAITALL) !=
	    sizeof(direction->length))
		return 0;
	size_t size = ntohl(direction->length);
	return size <= FRAME_MAX_BYTES &&
			       recv(uplink->passt_fd, direction->frame, size, MSG_WAITALL) == (ssize_t)size
		       ? size
		       : 0;
}

static bool is_peer_allowed(const struct uplink *uplink, struct direction *direction,
			    const struct endpoint *peer)
{
	if (clock_now_us() >= direction->host_addresses_expiry_us) {
		g_clear_pointer(&direction->host_addresses, g_array_unref);
		direction->host_addresses = list_host_addresses();
		direction->host_addresses_expiry_us = deadline_after_ms(HOST_ADDRESSES_CACHE_MS);
	}
	/*
	 * passt would map the two addresses of the TAP's subnet to the host's loopback, or to its resolver.
	 */
	struct subnet tap_subnet;
	subnet_parse(TAP_GATEWAY "/30", &tap_subnet);
	return !subnet_contains(&tap_subnet, &peer->address) &&
	       policy_allows_address(&uplink->client->policy, &(struct destination){ .port = peer->port },
				     &peer->address, direction->host_addresses);
}

/* A frame that the sandbox has no room for is dropped, as on any network. */
static void write_to_tap(const struct uplink *uplink, const uint8_t *frame, size_t size)
{
	G_GNUC_UNUSED ssize_t written = write(uplink->tap_fd, frame, size);
}

static void reject_packet(const struct uplink *uplink, const struct direction *direction,
			  const struct endpoint *target)
{
	struct destination destination = { .port = target->port };
	g_autofree char *host = address_text(&target->address);
	g_strlcpy(destination.host, host, sizeof(destination.host));
	struct remedy remedy = { 0 };
	g_autofree char *hint =
		gateway_client_explain_refusal(uplink->client, &destination, &target->address, &remedy);
	gateway_client_send_hint(uplink->client, hint, &remedy);
	uint8_t rejection[REJECTION_BYTES];
	packet_reject(direction->frame, rejection);
	write_to_tap(uplink, rejection, sizeof(rejection));
}

static void *forward_outward(void *data)
{
	const struct uplink *uplink = data;
	cleanup_with(direction_free) struct direction *direction = g_new0(struct direction, 1);
	while (gateway_client_wait(uplink->client, uplink->tap_fd, POLLIN, NO_DEADLINE)) {
		ssize_t size = read(uplink->tap_fd, direction->frame, sizeof(direction->frame));
		if (size < 0 && errno != EAGAIN)
			break;
		struct endpoint source;
		struct endpoint target;
		enum packet_kind kind = packet_read(direction->frame, (size_t)MAX(size, 0), &source, &target);
		if (kind == PACKET_FLOW && !is_peer_allowed(uplink, direction, &target))
			reject_packet(uplink, direction, &target);
		else if (kind != PACKET_OTHER && !send_to_passt(uplink, direction, (size_t)size))
			break;
	}
	return NULL;
}

static void *forward_inward(void *data)
{
	const struct uplink *uplink = data;
	cleanup_with(direction_free) struct direction *direction = g_new0(struct direction, 1);
	for (size_t size; (size = receive_from_passt(uplink, direction)) > 0;) {
		struct endpoint source;
		struct endpoint target;
		enum packet_kind kind = packet_read(direction->frame, size, &source, &target);
		if (kind == PACKET_ARP ||
		    (kind == PACKET_FLOW && is_peer_allowed(uplink, direction, &source)))
			write_to_tap(uplink, direction->frame, size);
	}
	/* If passt has died, this detaches the client, and the engine attaches the sandbox anew. */
	shutdown(uplink->client->channel_fd, SHUT_RD);
	return NULL;
}

static noreturn void exec_passt(const char *path, const struct identity *identity, int socket_fd)
{
	/* clang-format off */
	char *const argv[] = {
		"passt", "--foreground", "--quiet", "--fd", "3", "--ipv4-only",
		"--address", TAP_ADDRESS, "--netmask", TAP_NETMASK, "--gateway", TAP_GATEWAY, "--no-map-gw",
		"--dns", "none", "--search", "none", "--no-dhcp", "--no-icmp", NULL,
	};
	/* clang-format on */
	if (identity->started_by_root &&
	    (setgroups(0, NULL) < 0 || setgid(identity->gid) < 0 || setuid(identity->uid) < 0))
		_exit(1);
	int null_fd = open("/dev/null", O_RDWR);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 &&
	    keep_only_fds((int[]){ null_fd, null_fd, null_fd, socket_fd }, 4) == 0)
		execve(path, argv, (char *[]){ NULL });
	_exit(1);
}

/* passt does not announce that it is ready, so send it an ARP request and wait for the answer. */
static bool passt_answers(const struct uplink *uplink)
{
	struct __attribute__((packed)) {
		struct ether_header ethernet;
		struct ether_arp arp;
	} request = {
		.ethernet = { { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff }, { 2 }, htons(ETHERTYPE_ARP) },
		.arp = { { htons(ARPHRD_ETHER), htons(ETHERTYPE_IP), ETH_ALEN, 4, htons(ARPOP_REQUEST) },
			 { 2 } },
	};
	inet_pton(AF_INET, TAP_ADDRESS, request.arp.arp_spa);
	inet_pton(AF_INET, TAP_GATEWAY, request.arp.arp_tpa);
	cleanup_with(direction_free) struct direction *direction = g_new0(struct direction, 1);
	memcpy(direction->frame, &request, sizeof(request));
	return send_to_passt(uplink, direction, sizeof(request)) &&
	       gateway_client_wait(uplink->client, uplink->passt_fd, POLLIN,
				   deadline_after_ms(START_TIMEOUT_MS)) &&
	       receive_from_passt(uplink, direction) > 0;
}

static int start_passt(struct uplink *uplink, struct error *error)
{
	g_autofree char *path = g_find_program_in_path("passt");
	if (!path)
		return fail(error, ERROR_UNAVAILABLE,
			    "it needs passt. Run `sudo apt install passt` on the host");
	struct identity identity = identity_choose(false);
	cleanup_pair int pair[2] = { -1, -1 };
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(error, "make a socket for passt");
	/*
	 * passt drops the frames that do not fit its socket's buffer, and Debian 13's version can then crash.
	 * The kernel lowers this size to the most that the host allows.
	 */
	setsockopt(pair[1], SOL_SOCKET, SO_SNDBUF, &(int){ PASST_BUFFER_BYTES }, sizeof(int));
	uplink->passt = fork();
	if (uplink->passt < 0)
		return fail_errno(error, "start passt");
	if (uplink->passt == 0)
		exec_passt(path, &identity, pair[1]);
	uplink->passt_fd = steal_fd(&pair[0]);
	close_fd(&pair[1]);
	if (!passt_answers(uplink))
		return fail(error, ERROR_UNAVAILABLE,
			    "passt did not start; it needs the host to have a default IPv4 route");
	return 0;
}

struct uplink *uplink_open(const struct gateway_client *client, struct error *error)
{
	struct uplink *uplink = g_new(struct uplink, 1);
	*uplink = (struct uplink){ .client = client,
				   .tap_fd = tap_create(client->proxy_fd, error),
				   .passt_fd = -1 };
	if (uplink->tap_fd < 0 || start_passt(uplink, error) < 0) {
		uplink_close(uplink);
		return NULL;
	}
	/*
	 * The inward thread starts first: if the outward one then cannot, uplink_close() can end the
	 * inward one without the client being cancelled.
	 */
	uplink->inward = thread_start("inward", forward_inward, uplink, error);
	uplink->outward = uplink->inward ? thread_start("outward", forward_outward, uplink, error) : NULL;
	if (uplink->outward)
		return uplink;
	uplink_close(uplink);
	return NULL;
}

void uplink_close(struct uplink *uplink)
{
	if (!uplink)
		return;
	if (uplink->passt > 0) {
		kill(uplink->passt, SIGKILL);
		waitpid(uplink->passt, NULL, 0);
	}
	if (uplink->inward) {
		shutdown(uplink->passt_fd, SHUT_RDWR);
		g_clear_pointer(&uplink->outward, g_thread_join);
		g_thread_join(uplink->inward);
	}
	close_fd(&uplink->tap_fd);
	close_fd(&uplink->passt_fd);
	g_free(uplink);
}
