/* The network policy: what a sandbox may reach. Nothing here resolves a name or opens a socket. */
#pragma once

#include "egress/address.h"
#include "util/fields.h"

/*
 * From least access to most. As a sandbox's mode, ALLOW acts as PACKAGES does. As the server's maximum, it
 * also lets callers choose which hosts to allow.
 */
enum network_mode {
	NETWORK_NONE,
	NETWORK_PACKAGES,
	NETWORK_ALLOW,
	NETWORK_OPEN,
	NETWORK_MODE_COUNT
};

extern const char *const network_mode_names[NETWORK_MODE_COUNT];

enum {
	HOST_SIZE = 256,
	MAX_RULES = 100
};

struct rule {
	char name[HOST_SIZE]; /* "host", "*.suffix" or "*"; "" if it is a range */
	struct subnet range;
	unsigned port; /* 0 for any */
};

struct rules {
	unsigned count;
	struct rule items[MAX_RULES];
};

struct policy {
	enum network_mode mode;
	bool package_indexes;
	struct rules allowed;        /* the destinations that the sandbox may ask for */
	struct rules operator_rules; /* only these can open a closed address */
};

struct destination {
	char host[HOST_SIZE]; /* a name in lower case, or an address without brackets */
	unsigned port;
};

int network_mode_parse(const char *text, enum network_mode *mode, struct error *error);
int rule_parse(const char *text, struct rule *rule, struct error *error);

/* @texts may be NULL. */
int rules_parse(char *const *texts, struct rules *rules, struct error *error);

field_reader read_network_mode; /* enum network_mode */
field_reader read_rules;        /* char **, each of which rule_parse accepts */

/* HOST, HOST:PORT or [IPV6]:PORT. */
bool destination_parse(const char *text, unsigned default_port, struct destination *destination);

/*
 * The first check, by name and port. It must come before the name is looked up, since a DNS query can itself
 * carry data out.
 */
bool policy_allows_destination(const struct policy *policy, const struct destination *destination);

/*
 * The second check, of an address that @destination resolved to: it must be public, or an operator's rule
 * must name either of them. @host_addresses is from list_host_addresses().
 */
bool policy_allows_address(const struct policy *policy, const struct destination *destination,
			   const struct in6_addr *address, const GArray *host_addresses);
