/*
 * IP addresses and subnets, and which of them are closed: private, the host's own, or otherwise not the
 * internet. A sandbox reaches a closed address only by a rule of the operator's.
 *
 * IPv4 is held in its mapped form, ::ffff:a.b.c.d.
 */
#pragma once

#include <glib.h>
#include <netinet/in.h>
#include <stdbool.h>

struct subnet {
	struct in6_addr first;
	unsigned bits; /* of 128 */
};

/* Strict: dotted decimal, or IPv6 without brackets. */
bool address_parse(const char *text, struct in6_addr *address);
struct in6_addr address_from_ipv4(const void *bytes);

/* @socket_address must be AF_INET or AF_INET6. */
struct in6_addr address_of_socket(const struct sockaddr *socket_address);
unsigned port_of_socket(const struct sockaddr *socket_address);

/* The caller frees it. */
char *address_text(const struct in6_addr *address);

/* ADDRESS or ADDRESS/BITS. */
bool subnet_parse(const char *text, struct subnet *range);
bool subnet_contains(const struct subnet *range, const struct in6_addr *address);

/* Whether all of @range is loopback, private, link-local or otherwise not the internet. */
bool subnet_is_closed(const struct subnet *range);

/* The addresses of this host's interfaces, as struct subnet; NULL if they cannot be listed. */
GArray *list_host_addresses(void);

/* Whether @address is in a closed subnet or among @host_addresses. If those are NULL, it always is. */
bool address_is_closed(const struct in6_addr *address, const GArray *host_addresses);
