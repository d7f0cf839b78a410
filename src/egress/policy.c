#include "egress/policy.h"

#include <string.h>

const char *const network_mode_names[NETWORK_MODE_COUNT] = { "none", "packages", "allow", "open" };

int network_mode_parse(const char *text, enum network_mode *mode, struct error *error)
{
	for (enum network_mode each = 0; text && each < NETWORK_MODE_COUNT; each++) {
		if (g_ascii_strcasecmp(text, network_mode_names[each]) == 0) {
			*mode = each;
			return 0;
		}
	}
	return fail(error, ERROR_INVALID, "expected none, packages, allow or open");
}

/* Returns the host, in lower case and without brackets or a final dot; or NULL. */
static char *split_port(const char *text, unsigned *port)
{
	bool bracketed = text[0] == '[';
	const char *end = strchrnul(text, bracketed ? ']' : ':');
	if (!bracketed && *end && strchr(end + 1, ':'))
		end += strlen(end);
	if (bracketed && (!*end || !memchr(text, ':', (size_t)(end - text))))
		return NULL;

	const char *rest = end + bracketed;
	guint64 number = *port;
	if (*rest && (*rest != ':' || !g_ascii_string_to_unsigned(rest + 1, 10, 1, 65535, &number, NULL)))
		return NULL;
	*port = (unsigned)number;
	const char *start = text + bracketed;
	return g_ascii_strdown(start, end - start - (end > start + 1 && end[-2] != '*' && end[-1] == '.'));
}

/* A last label that is a number would be read as an address, such as 127.1 or 0x7f000001. */
static bool is_host_name(const char *text)
{
	size_t length = strlen(text);
	const char *dot = strrchr(text, '.');
	const char *last = dot ? dot + 1 : text;
	bool is_number = !last[strspn(last, G_CSET_DIGITS)] || g_str_has_prefix(last, "0x");
	return length < HOST_SIZE - 2 && strspn(text, G_CSET_a_2_z G_CSET_DIGITS "-_.") == length &&
	       text[0] != '.' && !strstr(text, "..") && !is_number;
}

int rule_parse(const char *text, struct rule *rule, struct error *error)
{
	*rule = (struct rule){ 0 };
	g_autofree char *host = split_port(text, &rule->port);
	if (host && subnet_parse(host, &rule->range))
		return 0;
	if (!host ||
	    !(g_str_equal(host, "*") || is_host_name(g_str_has_prefix(host, "*.") ? host + 2 : host)))
		return fail(
			error, ERROR_INVALID,
			"\"%.200s\" is not a host, *.suffix, address or CIDR range, with or without :PORT",
			text);
	g_strlcpy(rule->name, host, sizeof(rule->name));
	return 0;
}

int rules_parse(char *const *texts, struct rules *rules, struct error *error)
{
	for (rules->count = 0; texts && texts[rules->count]; rules->count++) {
		if (rules->count == MAX_RULES)
			return fail(error, ERROR_INVALID, "at most %d hosts can be allowed", MAX_RULES);
		if (rule_parse(texts[rules->count], &rules->items[rules->count], error) < 0)
			return -1;
	}
	return 0;
}

int read_network_mode(const struct field *field, json_t *value, void *target, struct error *error)
{
	g_autofree char *text = NULL;
	if (read_string(field, value, (void *)&text, error) < 0)
		return -1;
	return network_mode_parse(text, target, error) < 0 ? fail_context(error, "`%s`", field->name) : 0;
}

int read_rules(const struct field *field, json_t *value, void *target, struct error *error)
{
	if (read_strings(field, value, target, error) < 0)
		return -1;
	g_autofree struct rules *rules = g_new(struct rules, 1);
	return rules_parse(*(char ***)target, rules, error) < 0 ? fail_context(error, "`%s`", field->name)
								: 0;
}

bool destination_parse(const char *text, unsigned default_port, struct destination *destination)
{
	struct in6_addr address;
	destination->port = default_port;
	g_autofree char *host = split_port(text, &destination->port);
	if (!host || !destination->port || !(is_host_name(host) || address_parse(host, &address)))
		return false;
	g_strlcpy(destination->host, host, sizeof(destination->host));
	return true;
}

/* An IPv6 range such as ::/64 contains the mapped IPv4 addresses, but must not match them. */
static bool rule_contains(const struct rule *rule, const struct in6_addr *address)
{
	return IN6_IS_ADDR_V4MAPPED(address) == IN6_IS_ADDR_V4MAPPED(&rule->range.first) &&
	       subnet_contains(&rule->range, address);
}

static bool rule_matches(const struct rule *rule, const struct destination *destination)
{
	struct in6_addr address;
	if (rule->port && rule->port != destination->port)
		return false;
	if (!rule->name[0])
		return address_parse(destination->host, &address) && rule_contains(rule, &address);
	return rule->name[0] == '*' ? g_str_has_suffix(destination->host, rule->name + 1)
				    : g_str_equal(destination->host, rule->name);
}

bool policy_allows_destination(const struct policy *policy, const struct destination *destination)
{
	for (unsigned i = 0; policy->mode != NETWORK_NONE && i < policy->allowed.count; i++)
		if (rule_matches(&policy->allowed.items[i], destination))
			return true;
	return policy->mode == NETWORK_OPEN;
}

/*
 * Whether an operator's @rule opens @address even if it is closed. The rule must be explicit: a wildcard does
 * not count, and neither does a range such as 0.0.0.0/0 that merely includes closed addresses.
 */
static bool rule_opens_address(const struct rule *rule, const struct destination *destination,
			       const struct in6_addr *address)
{
	if (rule->port && rule->port != destination->port)
		return false;
	if (rule->name[0])
		return g_str_equal(destination->host, rule->name);
	return rule_contains(rule, address) && (rule->range.bits == 128 || subnet_is_closed(&rule->range));
}

bool policy_allows_address(const struct policy *policy, const struct destination *destination,
			   const struct in6_addr *address, const GArray *host_addresses)
{
	for (unsigned i = 0; i < policy->operator_rules.count; i++)
		if (rule_opens_address(&policy->operator_rules.items[i], destination, address))
			return true;
	return !address_is_closed(address, host_addresses);
}
