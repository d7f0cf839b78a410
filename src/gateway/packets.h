/* Reading the Ethernet frames of an open sandbox. Pure functions. */
#pragma once

#include <netinet/in.h>
#include <stddef.h>
#include <stdint.h>

enum packet_kind {
	PACKET_OTHER,
	PACKET_ARP,
	PACKET_FLOW /* TCP or UDP in one whole IPv4 packet, without options */
};

struct endpoint {
	struct in6_addr address;
	unsigned port;
};

/* The endpoints are set for PACKET_FLOW. */
enum packet_kind packet_read(const uint8_t *frame, size_t size, struct endpoint *source,
			     struct endpoint *target);

enum {
	REJECTION_BYTES = 70
};

/* The ICMP answer to a PACKET_FLOW frame that makes its sender fail at once. */
void packet_reject(const uint8_t *frame, uint8_t rejection[REJECTION_BYTES]);
