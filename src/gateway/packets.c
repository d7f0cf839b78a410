#include "gateway/packets.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <string.h>

#include "egress/address.h"

/* The headers of a PACKET_FLOW packet, which are also what an ICMP rejection quotes. */
struct flow {
	struct iphdr ip;
	uint16_t source_port;
	uint16_t target_port;
	uint32_t rest;
};

struct rejection {
	struct iphdr ip;
	struct icmphdr icmp;
	struct flow quoted;
};

G_STATIC_ASSERT(ETH_HLEN + sizeof(struct rejection) == REJECTION_BYTES);

enum packet_kind packet_read(const uint8_t *frame, size_t size, struct endpoint *source,
			     struct endpoint *target)
{
	struct ether_header ethernet;
	struct flow flow;
	if (size < ETH_HLEN + sizeof(flow))
		return PACKET_OTHER;
	memcpy(&ethernet, frame, ETH_HLEN);
	memcpy(&flow, frame + ETH_HLEN, sizeof(flow));
	if (ntohs(ethernet.ether_type) == ETHERTYPE_ARP)
		return PACKET_ARP;
	if (ntohs(ethernet.ether_type) != ETHERTYPE_IP || flow.ip.version != 4 ||
	    flow.ip.ihl != sizeof(flow.ip) / 4 || ntohs(flow.ip.frag_off) & (IP_MF | IP_OFFMASK) ||
	    (flow.ip.protocol != IPPROTO_TCP && flow.ip.protocol != IPPROTO_UDP))
		return PACKET_OTHER;
	*source = (struct endpoint){ address_from_ipv4(&flow.ip.saddr), ntohs(flow.source_port) };
	*target = (struct endpoint){ address_from_ipv4(&flow.ip.daddr), ntohs(flow.target_port) };
	return PACKET_FLOW;
}

/* @size is even. */
static uint16_t checksum(const void *data, size_t size)
{
	const uint8_t *bytes = data;
	uint32_t sum = 0;
	for (size_t i = 0; i < size; i += 2)
		sum += (uint32_t)bytes[i] << 8 | bytes[i + 1];
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return htons((uint16_t)~sum);
}

void packet_reject(const uint8_t *frame, uint8_t rejection[REJECTION_BYTES])
{
	struct rejection packet = { .icmp = { .type = ICMP_DEST_UNREACH, .code = ICMP_PKT_FILTERED } };
	memcpy(&packet.quoted, frame + ETH_HLEN, sizeof(packet.quoted));
	packet.ip = (struct iphdr){ .version = 4,
				    .ihl = sizeof(packet.ip) / 4,
				    .tot_len = htons(sizeof(packet)),
				    .ttl = IPDEFTTL,
				    .protocol = IPPROTO_ICMP,
				    .saddr = packet.quoted.ip.daddr,
				    .daddr = packet.quoted.ip.saddr };
	packet.ip.check = checksum(&packet.ip, sizeof(packet.ip));
	packet.icmp.checksum =
		checksum((uint8_t *)&packet + sizeof(packet.ip), sizeof(packet) - sizeof(packet.ip));

	struct ether_header ethernet = { .ether_type = htons(ETHERTYPE_IP) };
	memcpy(ethernet.ether_dhost, frame + ETH_ALEN, ETH_ALEN);
	memcpy(ethernet.ether_shost, frame, ETH_ALEN);
	memcpy(rejection, &ethernet, ETH_HLEN);
	memcpy(rejection + ETH_HLEN, &packet, sizeof(packet));
}
