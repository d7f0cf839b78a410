#include "gateway/fetch.h"

#include "base/clock.h"
#include "http/client.h"

enum {
	MAX_REDIRECTS = 8,
	PAGE_MAX_BYTES = 128 << 20,
	PAGE_PART_BYTES = 64 << 10,
	REFUSAL_MAX_BYTES = 1 << 20,
	SIGNATURE_MAX_BYTES = 16,
	PAGE_TIMEOUT_MS = 120 * 1000,
	FILE_TIMEOUT_MS = 3600 * 1000
};

struct fetch {
	struct gateway_call *call;
	const struct indexes *indexes;
	const char *accept; /* a page's whole Accept header; NULL for a file */
	int64_t deadline_us;
	GUri *url;
	page_reader *read;
	void *context; /* for read() */
	size_t page_bytes;
	char signature[SIGNATURE_MAX_BYTES]; /* the file's first bytes */
	size_t signature_bytes;
	struct http_response response;
};

static void fetch_clear(struct fetch *fetch)
{
	g_clear_pointer(&fetch->url, g_uri_unref);
	http_response_clear(&fetch->response);
}

bool login_is_withheld(const struct gateway_call *call, const struct index *index)
{
	return index && index_has_login(index) && !call->client->has_logins;
}

struct sealed_url_source sealed_url_source_of(const struct gateway_call *call, const struct indexes *all,
					      const struct index *index)
{
	return (struct sealed_url_source){ all->tool, index_has_login(index) && call->client->has_logins };
}

static int approve_address(void *context, const struct sockaddr *socket_address, struct error *error)
{
	const struct fetch *fetch = context;
	const struct gateway_client *client = fetch->call->client;
	struct destination destination = { .port = port_of_socket(socket_address) };
	g_autofree char *host = g_ascii_strdown(g_uri_get_host(fetch->url), -1);
	g_strlcpy(destination.host, host, sizeof(destination.host));
	struct in6_addr address = address_of_socket(socket_address);
	g_autoptr(GArray) host_addresses = list_host_addresses();
	if (policy_allows_address(&client->policy, &destination, &address, host_addresses))
		return 0;
	g_autofree char *hint =
		gateway_client_explain_refusal(client, &destination, &address, &fetch->call->remedy);
	return fail(error, ERROR_DENIED, "%s", hint);
}

static bool begin_file(struct fetch *fetch)
{
	const char *length = g_hash_table_lookup(fetch->response.headers, "content-length");
	gint64 size = HTTP_SIZE_UNKNOWN;
	if (length)
		g_ascii_string_to_signed(length, 10, 0, G_MAXINT64, &size, NULL);
	return fetch->call->replying ||
	       gateway_call_begin_reply(fetch->call, 200, "application/octet-stream", size);
}

static int fail_disconnected(struct error *error)
{
	return fail(error, ERROR_CANCELLED, "the caller has gone");
}

/* An index may answer 200 for any name, so only a file's first bytes show that it exists. */
static void read_signature(struct fetch *fetch, const void *data, size_t size)
{
	static const char *const known[] = {
		"!<arch>",          "-----BEGIN PGP",  "Package:", /* a .deb, and apt's lists */
		"\x1f\x8b",         "\xfd\x37zXZ",     "BZh",
		"\x28\xb5\x2f\xfd", "\x04\x22\x4d\x18" /* gzip, xz, bzip2, zstd, lz4 */
	};
	size = MIN(size, sizeof(fetch->signature) - 1 - fetch->signature_bytes);
	memcpy(fetch->signature + fetch->signature_bytes, data, size);
	fetch->signature_bytes += size;
	for (size_t i = 0; size > 0 && i < LENGTH(known); i++)
		fetch->call->has_found_name |= g_str_has_prefix(fetch->signature, known[i]);
}

static int forward_file_piece(void *context, const void *data, size_t size, struct error *error)
{
	struct fetch *fetch = context;
	read_signature(fetch, data, size);
	return begin_file(fetch) && gateway_call_write(fetch->call, data, size) ? 0
										: fail_disconnected(error);
}

static int forward_page_piece(void *context, const void *data, size_t size, struct error *error)
{
	struct fetch *fetch = context;
	fetch->page_bytes += size;
	if (fetch->page_bytes > PAGE_MAX_BYTES)
		return fail(error, ERROR_TOO_LARGE, "the page is over the limit of %d MiB",
			    PAGE_MAX_BYTES >> 20);
	return fetch->read(fetch->context, fetch->url, data, size, error);
}

int send_page_part(struct gateway_call *call, const char *type, GString *text, bool is_last,
		   struct error *error)
{
	if (!is_last && text->len < PAGE_PART_BYTES)
		return 0;
	int64_t size = is_last ? (int64_t)text->len : HTTP_SIZE_UNKNOWN;
	if (!(call->replying || gateway_call_begin_reply(call, 200, type, size)) ||
	    !gateway_call_write(call, text->str, text->len) || (is_last && !gateway_call_end_reply(call)))
		return fail_disconnected(error);
	g_string_truncate(text, 0);
	return 0;
}

static int request_once(struct fetch *fetch, const struct index *index, struct error *error)
{
	bool is_file = !fetch->accept;
	const char *login = index && fetch->call->client->has_logins ? index->authorization : NULL;
	g_autofree char *url = url_text(fetch->url);
	/* A token in the path cannot be left out, as a header can. */
	if (login_is_withheld(fetch->call, index) && index->has_path_token &&
	    g_str_has_prefix(url, index->url))
		return fail(error, ERROR_DENIED, LOGIN_WITHHELD);
	struct http_request request = {
		.method = is_file ? fetch->call->method : "GET",
		.url = url,
		.headers = (const char *[]){ fetch->accept ?: "Accept: */*", login, NULL },
		.sink = is_file ? forward_file_piece : forward_page_piece,
		.reply_limit_bytes = REFUSAL_MAX_BYTES,
		.approve = index ? NULL : approve_address,
		.context = fetch,
		.deadline_us = fetch->deadline_us,
		.cancel_fd = fetch->call->client->cancel_fd,
		.decompress = !is_file,
		/* Only for an index: through a proxy, approve_address() would see the proxy's address. */
		.proxy_from_environment = index != NULL,
		.ca_file = fetch->indexes->ca_file,
	};
	int status = http_fetch(&request, &fetch->response, error);
	fetch->call->may_have_sent_name |= status == 0 || error->number != ENOTCONN;
	if (status == 0 || error->kind == ERROR_DENIED)
		return status;
	return fail_context(error, "The host could not fetch for %s from %s",
			    package_tool_names[fetch->indexes->tool], g_uri_get_host(fetch->url));
}

static int describe_refusal(const struct fetch *fetch, const struct index *index, struct error *error)
{
	int status = fetch->response.status;
	if ((status == 401 || status == 403) && login_is_withheld(fetch->call, index))
		return fail(error, ERROR_DENIED, LOGIN_WITHHELD);
	return fail(error, status == 404 || status == 410 ? ERROR_NOT_FOUND : ERROR_UNAVAILABLE,
		    "%s answered with status %d; check the settings of the host's own %s.",
		    g_uri_get_host(fetch->url), status, package_tool_names[fetch->indexes->tool]);
}

/*
 * Whether an index is down. No other failure counts, since the sandbox's code can provoke those: by an odd
 * name, by reading slowly, or by a URL on a host of its own.
 */
static bool is_outage(const struct fetch *fetch, const struct index *index, const struct error *error)
{
	int status = fetch->response.status;
	return index && error->kind == ERROR_UNAVAILABLE && (status == 0 || (status >= 502 && status <= 504));
}

static int fetch_following_redirects(struct fetch *fetch, struct error *error)
{
	for (int redirects = 0; fetch->url && redirects <= MAX_REDIRECTS; redirects++) {
		const struct index *index = indexes_find(fetch->indexes, fetch->url);
		bool is_answered = request_once(fetch, index, error) == 0;
		int status = fetch->response.status;
		const char *location =
			is_answered ? g_hash_table_lookup(fetch->response.headers, "location") : NULL;
		if (is_answered && status / 100 == 2)
			return 0;
		if (status / 100 == 3 && location) {
			g_autoptr(GUri) previous = fetch->url;
			fetch->url = url_resolve(previous, location);
			continue;
		}
		if (is_answered)
			describe_refusal(fetch, index, error);
		fetch->call->met_outage |= is_outage(fetch, index, error);
		return -1;
	}
	return fail(error, ERROR_UNAVAILABLE,
		    "The host's %s index redirects too often, or not to an HTTP URL.",
		    package_tool_names[fetch->indexes->tool]);
}

int fetch_page(struct gateway_call *call, const struct indexes *all, const char *url, const char *accept,
	       page_reader *read, void *context, struct error *error)
{
	cleanup_with(fetch_clear) struct fetch fetch = {
		call, all, accept, deadline_after_ms(PAGE_TIMEOUT_MS), url_resolve(NULL, url), read, context
	};
	return fetch_following_redirects(&fetch, error);
}

int fetch_file(struct gateway_call *call, const struct indexes *all, const char *url, struct error *error)
{
	cleanup_with(fetch_clear) struct fetch fetch = { call, all, NULL, deadline_after_ms(FILE_TIMEOUT_MS),
							 url_resolve(NULL, url) };
	if (fetch_following_redirects(&fetch, error) < 0)
		return -1;
	return begin_file(&fetch) && gateway_call_end_reply(call) ? 0 : fail_disconnected(error);
}
