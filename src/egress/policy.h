/* What a sandbox may reach. Pure functions: nothing here resolves a name or opens a socket. */
#pragma once

#include "egress/address.h"
#include "util/fields.h"

/* In order of reach. For a sandbox ALLOW is PACKAGES; as a cap, it lets callers choose their own hosts. */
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
	struct rules allowed;
	struct rules operator_rules; /* by the operator, whose word alone opens a closed address */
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

/* Asked before a name is looked up, since a lookup is itself a message to the outside. */
bool policy_allows_destination(const struct policy *policy, const struct destination *destination);

/* Whether @address is public, or the operator named it or @destination. @host_addresses is from
 * list_host_addresses. */
bool policy_allows_address(const struct policy *policy, const struct destination *destination,
			   const struct in6_addr *address, const GArray *host_addresses);
