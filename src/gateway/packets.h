/* Parsing and rejecting the Ethernet frames of a sandbox with an open network. No function here does I/O. */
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

/* Writes the ICMP answer to a PACKET_FLOW frame that makes its sender fail at once. */
void packet_reject(const uint8_t *frame, uint8_t rejection[REJECTION_BYTES]);
