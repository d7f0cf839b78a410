/*
 * What a sandbox sends the gateway, after a letter: 'h' a request's head, 'q' a DNS query, 'p' an Ethernet
 * frame, or 'r' a line with a rule and one with a destination. The gateway client is a stub, so nothing is
 * passed on.
 */
#include <arpa/inet.h>
#include <net/ethernet.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/io.h"
#include "fuzz.h"
#include "gateway/gateway_call.h"
#include "gateway/packets.h"
#include "gateway/resolver.h"

static struct gateway_client the_client;
static struct cutter unsent;
static int sandbox_fd = -1;

/* The next piece comes only when it is waited for. */
bool gateway_client_wait(const struct gateway_client *client G_GNUC_UNUSED, int fd G_GNUC_UNUSED,
			 short events, int64_t deadline_us G_GNUC_UNUSED)
{
	if (events == POLLOUT)
		return true;
	struct input piece = cutter_next(&unsent);
	return piece.size > 0 && write_all(sandbox_fd, piece.data, piece.size) == 0;
}

void gateway_client_send_hint(const struct gateway_client *client G_GNUC_UNUSED, const char *hint,
			      const struct remedy *remedy G_GNUC_UNUSED)
{
	for (; *hint; hint++)
		g_assert_true(g_ascii_isprint(*hint));
}

char *gateway_client_explain_refusal(const struct gateway_client *client G_GNUC_UNUSED,
				     const struct destination *destination,
				     const struct in6_addr *address G_GNUC_UNUSED,
				     struct remedy *remedy G_GNUC_UNUSED)
{
	return g_strdup(destination->host);
}

bool gateway_client_start_task(struct gateway_client *client G_GNUC_UNUSED,
			       void (*work)(void *) G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
	return false;
}

static GString *transcribe_head(struct cutter cutter, const void *context G_GNUC_UNUSED)
{
	cleanup_pair int pair[2] = { -1, -1 };
	g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair));
	unsent = cutter;
	sandbox_fd = pair[1];
	struct gateway_call *call = gateway_call_new(&the_client, steal_fd(&pair[0]));
	GString *transcript = g_string_new(NULL);
	if (gateway_call_read_head(call)) {
		g_string_printf(transcript, "%s %s %s", call->method, call->target, call->version);
		for (char **line = call->lines + 1; *line; line++)
			g_string_append_printf(transcript, " %s", *line);
		/* Otherwise the origin could read more lines than the gateway checked. */
		g_assert_null(strpbrk(transcript->str, "\r\n"));

		/* What follows the head is left for the tunnel. */
		int waiting = 0;
		ioctl(call->fd, FIONREAD, &waiting);
		const char *body = (char *)memmem(cutter.rest.data, cutter.rest.size, "\r\n\r\n", 4) + 4;
		g_assert_true(body + waiting == unsent.rest.data);
	}
	char reply[16];
	ssize_t size = recv(sandbox_fd, reply, sizeof(reply), 0);
	transcript_add(transcript, reply, MAX(size, 0));
	gateway_call_free(call);
	return transcript;
}

static void check_query(struct input query)
{
	cleanup_pair int pair[2] = { -1, -1 };
	g_assert_no_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair));
	the_client.resolver_fd = pair[0];
	the_client.policy.mode = query.size % NETWORK_MODE_COUNT;
	send(pair[1], query.data, query.size, 0);
	resolver_answer(&the_client);

	/* A refusal repeats the id and the question, and holds nothing else. */
	char answer[2048];
	ssize_t size = recv(pair[1], answer, sizeof(answer), 0);
	if (size < 0)
		return;
	g_assert_true(size > 12 && (size_t)size <= query.size && answer[3] & 15);
	g_assert_true(memcmp(answer, query.data, 2) == 0 &&
		      memcmp(answer + 12, query.data + 12, size - 12) == 0);
}

static bool has_valid_checksum(const uint8_t *bytes, size_t size)
{
	unsigned sum = 0;
	for (size_t i = 0; i < size; i += 2)
		sum += bytes[i] * 256U + bytes[i + 1];
	return sum % 0xffff == 0;
}

static void check_packet(const uint8_t *frame, size_t size)
{
	struct endpoint source;
	struct endpoint target;
	if (packet_read(frame, size, &source, &target) != PACKET_FLOW)
		return;
	/* The address that is judged is the one that a kernel would read. */
	const uint8_t *ip = frame + ETH_HLEN, *ports = ip + 4 * (ip[0] & 15);
	g_assert_true(frame[12] == 8 && frame[13] == 0 && (ip[6] & 0x3f) == 0 && ip[7] == 0);
	g_assert_cmpmem(target.address.s6_addr + 12, 4, ip + 16, 4);
	g_assert_cmpuint(target.port, ==, ports[2] * 256U + ports[3]);

	uint8_t rejection[REJECTION_BYTES];
	packet_reject(frame, rejection);
	const uint8_t *answer = rejection + ETH_HLEN;
	g_assert_true(has_valid_checksum(answer, 20) &&
		      has_valid_checksum(answer + 20, REJECTION_BYTES - ETH_HLEN - 20));
	g_assert_cmpmem(answer + 16, 4, ip + 12, 4);
}

static void check_destination(const struct destination *destination)
{
	/* Whatever the resolver would read as an address, address_parse() must too. */
	struct in6_addr address;
	bool is_address = address_parse(destination->host, &address);
	g_assert_true(is_address || !inet_aton(destination->host, &(struct in_addr){ 0 }));
	g_assert_true(destination->port >= 1 && destination->port <= UINT16_MAX);

	struct destination again;
	g_autofree char *text = g_strdup_printf(strchr(destination->host, ':') ? "[%s]:%u" : "%s:%u",
						destination->host, destination->port);
	g_assert_true(destination_parse(text, 0, &again));
	g_assert_true(g_str_equal(again.host, destination->host) && again.port == destination->port);

	/* Used as a rule, the destination allows itself, and no other port. */
	static struct policy own = { .mode = NETWORK_ALLOW, .allowed.count = 1 };
	struct error error;
	g_assert_cmpint(rule_parse(text, &own.allowed.items[0], &error), ==, 0);
	g_assert_true(policy_allows_destination(&own, destination));
	again.port ^= 1;
	g_assert_false(policy_allows_destination(&own, &again));
}

static void check_rule(struct input input)
{
	static struct policy policy = { .allowed.count = 1 };
	g_autofree char *rule = take_line(&input);
	g_autofree char *text = take_line(&input);
	struct destination destination;
	struct error error;
	bool is_rule = rule_parse(rule, &policy.allowed.items[0], &error) == 0;
	if (!destination_parse(text, 80, &destination))
		return;
	check_destination(&destination);
	if (!is_rule)
		return;

	policy.mode = NETWORK_NONE;
	g_assert_false(policy_allows_destination(&policy, &destination));
	policy.mode = NETWORK_ALLOW;
	const char *name = policy.allowed.items[0].name;
	if (policy_allows_destination(&policy, &destination) && name[0] && !g_str_equal(name, "*"))
		g_assert_true(g_pattern_match_simple(name, destination.host) &&
			      !strchr(destination.host, ':'));

	/* No rule of a caller's opens a closed address. */
	g_autoptr(GArray) own = g_array_new(FALSE, FALSE, sizeof(struct subnet));
	struct in6_addr address = in6addr_loopback;
	address_parse(destination.host, &address);
	const uint8_t *ipv4 = address.s6_addr + 12;
	bool is_closed = IN6_IS_ADDR_V4MAPPED(&address)
				 ? ipv4[0] == 0 || ipv4[0] == 10 || ipv4[0] == 127 || ipv4[0] >= 224
				 : IN6_IS_ADDR_LOOPBACK(&address) || address.s6_addr[0] >= 0xfc;
	g_assert_false(is_closed && policy_allows_address(&policy, &destination, &address, own));
}

void fuzz_one(struct input input)
{
	switch (take_byte(&input)) {
	case 'h':
		g_string_free(transcribe_however_cut(transcribe_head, input, NULL), TRUE);
		break;
	case 'q':
		check_query(input);
		break;
	case 'p':
		check_packet((const uint8_t *)input.data, input.size);
		break;
	default:
		check_rule(input);
	}
}
