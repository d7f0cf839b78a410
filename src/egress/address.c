#include "egress/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

enum {
	MAPPED_BITS = 96,
	IPV4_OFFSET = 12
};

/* clang-format off */
#define IPV4(a, b, c, d, bits) { { .s6_addr = { [10] = 0xff, 0xff, a, b, c, d } }, MAPPED_BITS + (bits) }
#define IPV6(bits, ...) { { .s6_addr = { __VA_ARGS__ } }, bits }

static const struct subnet closed_ipv4[] = {
	IPV4(0, 0, 0, 0, 8),        /* Linux connects these to the host itself */
	IPV4(10, 0, 0, 0, 8),
	IPV4(100, 64, 0, 0, 10),    /* carriers' NAT, overlay networks, and one cloud's metadata */
	IPV4(127, 0, 0, 0, 8),
	IPV4(168, 63, 129, 16, 32), /* Azure's host agent */
	IPV4(169, 254, 0, 0, 16),
	IPV4(172, 16, 0, 0, 12),
	IPV4(192, 0, 0, 0, 24),
	IPV4(192, 168, 0, 0, 16),
	IPV4(198, 18, 0, 0, 15),
	IPV4(224, 0, 0, 0, 3),      /* multicast, reserved and broadcast */
};

/* All but global unicast, 2000::/3; and within that, the tunnels that lead to an IPv4 address. */
static const struct subnet closed_ipv6[] = {
	IPV6(3, 0x00), IPV6(2, 0x40), IPV6(1, 0x80),
	IPV6(32, 0x20, 0x01, 0, 0), /* Teredo */
	IPV6(16, 0x20, 0x02),       /* 6to4 */
};

static const struct subnet nat64 = IPV6(96, 0x00, 0x64, 0xff, 0x9b);
/* clang-format on */

struct in6_addr address_from_ipv4(const void *bytes)
{
	struct in6_addr address = { .s6_addr = { [10] = 0xff, 0xff } };
	memcpy(address.s6_addr + IPV4_OFFSET, bytes, sizeof(struct in_addr));
	return address;
}

bool address_parse(const char *text, struct in6_addr *address)
{
	struct in_addr ipv4;
	if (inet_pton(AF_INET, text, &ipv4) != 1)
		return inet_pton(AF_INET6, text, address) == 1;
	*address = address_from_ipv4(&ipv4);
	return true;
}

struct in6_addr address_of_socket(const struct sockaddr *socket_address)
{
	if (socket_address->sa_family == AF_INET)
		return address_from_ipv4(&((const struct sockaddr_in *)socket_address)->sin_addr);
	return ((const struct sockaddr_in6 *)socket_address)->sin6_addr;
}

unsigned port_of_socket(const struct sockaddr *socket_address)
{
	if (socket_address->sa_family == AF_INET)
		return ntohs(((const struct sockaddr_in *)socket_address)->sin_port);
	return ntohs(((const struct sockaddr_in6 *)socket_address)->sin6_port);
}

char *address_text(const struct in6_addr *address)
{
	char text[INET6_ADDRSTRLEN];
	if (IN6_IS_ADDR_V4MAPPED(address))
		return g_strdup(inet_ntop(AF_INET, address->s6_addr + IPV4_OFFSET, text, sizeof(text)));
	return g_strdup(inet_ntop(AF_INET6, address, text, sizeof(text)));
}

bool subnet_parse(const char *text, struct subnet *range)
{
	const char *slash = strchrnul(text, '/');
	g_autofree char *first = g_strndup(text, (size_t)(slash - text));
	unsigned implied = strchr(first, ':') ? 0 : MAPPED_BITS;
	guint64 bits = 128 - implied;
	if (*slash && !g_ascii_string_to_unsigned(slash + 1, 10, 0, bits, &bits, NULL))
		return false;
	range->bits = implied + (unsigned)bits;
	return address_parse(first, &range->first);
}

bool subnet_contains(const struct subnet *range, const struct in6_addr *address)
{
	unsigned whole = range->bits / 8;
	unsigned rest = range->bits % 8;
	if (memcmp(&range->first, address, whole) != 0)
		return false;
	return !rest || (range->first.s6_addr[whole] ^ address->s6_addr[whole]) >> (8 - rest) == 0;
}

static bool is_within_any(const struct subnet *range, const struct subnet *table, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (range->bits >= table[i].bits && subnet_contains(&table[i], &range->first))
			return true;
	return false;
}

bool subnet_is_closed(const struct subnet *range)
{
	/* A NAT64 address stands for the IPv4 address that it ends with. */
	if (!IN6_IS_ADDR_V4MAPPED(&range->first) && !subnet_contains(&nat64, &range->first))
		return is_within_any(range, closed_ipv6, G_N_ELEMENTS(closed_ipv6));
	struct subnet ipv4 = { address_from_ipv4(range->first.s6_addr + IPV4_OFFSET), range->bits };
	return is_within_any(&ipv4, closed_ipv4, G_N_ELEMENTS(closed_ipv4));
}

/* Linux treats the whole subnet of a loopback interface's IPv4 address as the host's own. */
static unsigned host_prefix_bits(const struct ifaddrs *interface)
{
	if (!(interface->ifa_flags & IFF_LOOPBACK) || interface->ifa_addr->sa_family != AF_INET ||
	    !interface->ifa_netmask)
		return 128;
	const struct sockaddr_in *mask = (const struct sockaddr_in *)interface->ifa_netmask;
	return MAPPED_BITS + (unsigned)__builtin_popcount(mask->sin_addr.s_addr);
}

GArray *list_host_addresses(void)
{
	struct ifaddrs *interfaces = NULL;
	if (getifaddrs(&interfaces) < 0)
		return NULL;
	GArray *host_addresses = g_array_new(FALSE, FALSE, sizeof(struct subnet));
	for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
		int family = each->ifa_addr ? each->ifa_addr->sa_family : AF_UNSPEC;
		if (family != AF_INET && family != AF_INET6)
			continue;
		struct subnet range = { address_of_socket(each->ifa_addr), host_prefix_bits(each) };
		g_array_append_val(host_addresses, range);
	}
	freeifaddrs(interfaces);
	return host_addresses;
}

bool address_is_closed(const struct in6_addr *address, const GArray *host_addresses)
{
	struct in6_addr plain = subnet_contains(&nat64, address)
					? address_from_ipv4(address->s6_addr + IPV4_OFFSET)
					: *address;
	for (unsigned i = 0; host_addresses && i < host_addresses->len; i++)
		if (subnet_contains(&g_array_index(host_addresses, struct subnet, i), &plain))
			return true;
	return !host_addresses || subnet_is_closed(&(struct subnet){ plain, 128 });
}
