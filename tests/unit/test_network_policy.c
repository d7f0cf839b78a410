/* Closed addresses, the policy's rules, and the parsing of packets. Nothing here opens a socket. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* base/error.h has one too. */
#undef fail

#include "egress/policy.h"
#include "gateway/packets.h"

#define OWN_ADDRESS "198.51.100.1"

static GArray *host_addresses;

static struct in6_addr parsed(const char *text)
{
	struct in6_addr address;
	assert_true(address_parse(text, &address));
	return address;
}

static void expect_closed(const char *words, bool closed)
{
	g_auto(GStrv) texts = g_strsplit(words, " ", -1);
	for (char **text = texts; *text; text++) {
		struct in6_addr address = parsed(*text);
		if (address_is_closed(&address, host_addresses) != closed)
			g_error("%s is misjudged", *text);
	}
}

static void only_the_internet_is_open(void **state)
{
	(void)state;
	expect_closed(
		"0.0.0.0 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.9.9.9 169.254.0.7 172.16.0.0 "
		"172.31.255.255 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fc00::1 "
		"fd00::1 ff02::1 ::ffff:127.0.0.1 ::ffff:a00:1 ::127.0.0.1 64:ff9b::10.0.0.1 "
		"64:ff9b:1::1 2002:7f00:1:: 2001::1 " OWN_ADDRESS " ::ffff:" OWN_ADDRESS
		" 64:ff9b::" OWN_ADDRESS,
		true);
	expect_closed(
		"9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 198.51.100.2 "
		"::ffff:198.51.100.2 64:ff9b::198.51.100.2 2001:db8::1",
		false);
	struct in6_addr address = parsed("198.51.100.2");
	assert_true(address_is_closed(&address, NULL));
}

static void malformed_rules_are_refused(void **state)
{
	(void)state;
	static const char *const texts[] = {
		"",           ".",        "a..b",     "a b",     "*a.test",  "a.*.test",       "*.",
		"a.test:",    "a.test:0", "a:65536",  "a:http",  "127.1",    "0x7f000001",     "10.0.0.0/33",
		"::/129",     "[::1",     "[a.test]", "[::1]80", "a.test/x", "https://a.test", "u@a.test",
		"fe80::1%lo",
	};
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		if (rule_parse(texts[i], &(struct rule){ 0 }, &(struct error){ 0 }) == 0)
			g_error("\"%s\" was taken", texts[i]);
}

static void rules_match_and_only_the_operators_open_closed_addresses(void **state)
{
	(void)state;
	static const struct {
		char *rule;
		const char *destination;
		const char *address;
		bool by_operator;
		bool passes;
	} cases[] = {
		{ "a.test", "A.test.:80", "192.0.2.1", false, true },
		{ "a.test", "ba.test:80", "192.0.2.1", false, false },
		{ "a.test:443", "a.test:80", "192.0.2.1", false, false },
		{ "*.a.test", "b.c.a.test:80", "192.0.2.1", false, true },
		{ "*.a.test", "a.test:80", "192.0.2.1", false, false },
		{ "*.a.test", "ba.test:80", "192.0.2.1", false, false },
		{ "192.0.2.0/25", "192.0.2.127:80", "192.0.2.127", false, true },
		{ "192.0.2.0/25", "192.0.2.128:80", "192.0.2.128", false, false },
		{ "192.0.2.0/25", "a.test:80", "192.0.2.1", false, false },
		{ "[2001:db8::/32]:80", "[2001:db8::1]:80", "2001:db8::1", false, true },
		{ "a.test", "a.test:80", "10.0.0.1", false, false },
		{ "a.test", "a.test:80", "10.0.0.1", true, true },
		{ "10.0.0.0/8", "10.0.0.1:80", "10.0.0.1", false, false },
		{ "10.0.0.0/8", "[::ffff:10.0.0.1]:80", "10.0.0.1", true, true },
		{ "fc00::/7", "[fd00::1]:80", "fd00::1", true, true },
		{ OWN_ADDRESS, OWN_ADDRESS ":80", OWN_ADDRESS, true, true },
		{ "198.51.100.0/24", OWN_ADDRESS ":80", OWN_ADDRESS, true, false },
		{ "*", "a.test:80", "10.0.0.1", true, false },
		{ "*.test", "a.test:80", "10.0.0.1", true, false },
		{ "0.0.0.0/0", "10.0.0.1:80", "10.0.0.1", true, false },
		{ "::/0", "[::1]:80", "::1", true, false },
		{ "::/0", "192.0.2.1:80", "192.0.2.1", true, false },
		{ "::/64", "10.0.0.1:80", "10.0.0.1", true, false },
	};
	static struct policy policy = { NETWORK_PACKAGES };
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct error error;
		struct destination destination;
		struct in6_addr address = parsed(cases[i].address);
		char *rules[] = { cases[i].rule, NULL };
		assert_int_equal(rules_parse(rules, &policy.allowed, &error), 0);
		assert_int_equal(
			rules_parse(cases[i].by_operator ? rules : NULL, &policy.operator_rules, &error), 0);
		assert_true(destination_parse(cases[i].destination, 0, &destination));
		if ((policy_allows_destination(&policy, &destination) &&
		     policy_allows_address(&policy, &destination, &address, host_addresses)) !=
		    cases[i].passes)
			g_error("%s misjudges %s", cases[i].rule, cases[i].destination);
	}
}

static void only_whole_tcp_and_udp_packets_are_flows(void **state)
{
	(void)state;
	const uint8_t udp[42] = { [12] = 0x08, [14] = 0x45, [23] = 17, [30] = 192, 0, 2, 9, [37] = 53 };
	struct endpoint source;
	struct endpoint target;
	struct in6_addr expected = parsed("192.0.2.9");
	assert_int_equal(packet_read(udp, sizeof(udp), &source, &target), PACKET_FLOW);
	assert_memory_equal(&target.address, &expected, sizeof(expected));
	assert_int_equal(target.port, 53);
	assert_int_equal(packet_read(udp, sizeof(udp) - 1, &source, &target), PACKET_OTHER);

	/* Another EtherType, IP version, header length, first and later fragment, and protocol. */
	static const uint8_t changes[][2] = { { 12, 0x86 }, { 14, 0x65 }, { 14, 0x46 },
					      { 20, 0x20 }, { 21, 1 },    { 23, 1 } };
	for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
		g_autofree uint8_t *frame = g_memdup2(udp, sizeof(udp));
		frame[changes[i][0]] = changes[i][1];
		assert_int_equal(packet_read(frame, sizeof(udp), &source, &target), PACKET_OTHER);
	}
}

int main(void)
{
	struct subnet address = { parsed(OWN_ADDRESS), 128 };
	host_addresses = g_array_new(FALSE, FALSE, sizeof(address));
	g_array_append_val(host_addresses, address);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_internet_is_open),
		cmocka_unit_test(malformed_rules_are_refused),
		cmocka_unit_test(rules_match_and_only_the_operators_open_closed_addresses),
		cmocka_unit_test(only_whole_tcp_and_udp_packets_are_flows),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
