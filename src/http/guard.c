/* The checks that every request must pass before a door sees it: framing, Host and Origin. */
#include <arpa/inet.h>

#include "http/call.h"

static int count_headers(const struct http_call *call, const char *name)
{
	int count = 0;
	for (const struct http_field *field = http_header_fields(call); field->name; field++)
		count += g_ascii_strcasecmp(field->name, name) == 0;
	return count;
}

static bool has_control(const char *text)
{
	for (; *text; text++)
		if (g_ascii_iscntrl(*text) && *text != '\t')
			return true;
	return false;
}

/*
 * Says what is ambiguous about the request's framing; or NULL. libmicrohttpd accepts all of these, but a
 * proxy in front of us might see the body end elsewhere, and take the rest for another client's request.
 */
static const char *framing_fault(const struct http_call *call)
{
	if (call->has_folded_header)
		return "a header must be on one line";
	for (const struct http_field *field = http_header_fields(call); field->name; field++)
		if (!is_token(field->name) || has_control(field->value))
			return "a header is malformed";
	if (count_headers(call, "Content-Length") + count_headers(call, "Transfer-Encoding") > 1)
		return "a request may have only one Content-Length or Transfer-Encoding";

	/* Untrimmed, because that is what decides whether libmicrohttpd decodes chunks. */
	const char *coding =
		MHD_lookup_connection_value(call->connection->mhd, MHD_HEADER_KIND, "Transfer-Encoding");
	if (coding && g_ascii_strcasecmp(coding, "chunked") != 0)
		return "the only Transfer-Encoding supported is chunked";
	const char *length = http_header(call, "Content-Length");
	if (length && !g_ascii_string_to_unsigned(length, 10, 0, INT64_MAX, NULL, NULL))
		return "Content-Length is not a size";
	return NULL;
}

int64_t guard_body_size(const struct http_call *call)
{
	if (framing_fault(call) || http_header(call, "Transfer-Encoding"))
		return HTTP_SIZE_UNKNOWN;
	return g_ascii_strtoll(http_header(call, "Content-Length") ?: "0", NULL, 10);
}

/* The host of HOST[:PORT], in lower case and without a final dot; NULL if malformed. */
static char *host_of(const char *authority)
{
	size_t length = authority[0] == '['
				? strspn(authority, "[]:.0123456789abcdefABCDEF")
				: strspn(authority, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-._");
	const char *bracket = memchr(authority, ']', length);
	if (bracket)
		length = bracket + 1 - authority;
	const char *rest = authority + length;
	if (length == 0 || (*rest && (*rest != ':' || rest[1 + strspn(rest + 1, G_CSET_DIGITS)])))
		return NULL;
	return g_ascii_strdown(authority, (gssize)length - (rest[-1] == '.'));
}

char *http_host(const struct http_call *call)
{
	return count_headers(call, "Host") == 1 ? host_of(http_header(call, "Host")) : NULL;
}

static bool is_ip_address(const char *host)
{
	struct in6_addr address;
	if (host[0] != '[' || !g_str_has_suffix(host, "]"))
		return inet_pton(AF_INET, host, &address) == 1;
	g_autofree char *bare = g_strndup(host + 1, strlen(host) - 2);
	return inet_pton(AF_INET6, bare, &address) == 1;
}

static bool host_matches(const char *host, const char *pattern)
{
	if (pattern[0] != '*')
		return g_ascii_strcasecmp(host, pattern) == 0;
	size_t length = strlen(host), suffix_length = strlen(pattern + 1);
	return length > suffix_length && g_ascii_strcasecmp(host + length - suffix_length, pattern + 1) == 0;
}

static int check_host(const struct http_call *call, struct error *error)
{
	int count = count_headers(call, "Host");
	if (count == 0 && call->is_http_1_0)
		return 0;
	g_autofree char *host = http_host(call);
	if (!host)
		return fail(error, ERROR_INVALID, "a request needs one well-formed Host header");

	/* DNS rebinding needs a name that the attacker resolves, so any IP address is safe. */
	if (is_ip_address(host))
		return 0;
	for (const char *const *pattern = call->connection->options->allowed_hosts; *pattern; pattern++)
		if (host_matches(host, *pattern))
			return 0;
	return fail(error, ERROR_DENIED, "Host '%s' is not among this server's allowed hosts", host);
}

/* Another port of the same host is foreign too: a sandbox may be serving pages there. */
static int check_origin(const struct http_call *call, struct error *error)
{
	const char *origin = http_header(call, "Origin");
	if (!origin)
		return 0;
	const char *host = http_header(call, "Host");
	const char *separator = strstr(origin, "://");
	if (host && separator && g_ascii_strcasecmp(separator + 3, host) == 0)
		return 0;
	for (const char *const *allowed = call->connection->options->allowed_origins; allowed && *allowed;
	     allowed++)
		if (g_ascii_strcasecmp(origin, *allowed) == 0)
			return 0;
	return fail(error, ERROR_DENIED, "Origin '%s' is not among this server's allowed origins", origin);
}

int guard_request(struct http_call *call, struct error *error)
{
	if (call->connection->over_limit)
		return fail(error, ERROR_BUSY, "the server is at its limit of %u connections",
			    call->connection->options->max_connections);
	if (call->server_stopping)
		return fail(error, ERROR_UNAVAILABLE, "the server is stopping");

	const char *target = http_target(call);
	if (call->bad_request_line || target[0] != '/' || has_control(target) || strpbrk(target, " \t"))
		return fail(error, ERROR_INVALID,
			    "the request target must be a path, with spaces and control characters escaped");
	const char *fault = framing_fault(call);
	return fault ? fail(error, ERROR_INVALID, "%s", fault) : 0;
}

int guard_host_and_origin(const struct http_call *call, struct error *error)
{
	return check_host(call, error) < 0 ? -1 : check_origin(call, error);
}
