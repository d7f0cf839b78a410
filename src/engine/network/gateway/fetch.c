#include "engine/network/gateway/fetch.h"

#include "base/clock.h"
#include "net/client.h"

enum {
	MAX_REDIRECTS = 8,
	PAGE_MAX_BYTES = 128 << 20,
	PAGE_TIMEOUT_MS = 120 * 1000,
	FILE_TIMEOUT_MS = 3600 * 1000
};

struct fetch {
	struct caller *caller;
	const struct indexes *indexes;
	const char *accept; /* a header; NULL for a file */
	int64_t deadline_us;
	GUri *url;
	struct http_response response;
};

static void fetch_clear(struct fetch *fetch)
{
	g_clear_pointer(&fetch->url, g_uri_unref);
	http_response_clear(&fetch->response);
}

void page_clear(struct page *page)
{
	g_clear_pointer(&page->url, g_uri_unref);
	if (page->text)
		g_string_free(g_steal_pointer(&page->text), TRUE);
}

static int approve(void *context, const struct sockaddr *place, struct error *error)
{
	const struct fetch *fetch = context;
	const struct lodger *lodger = fetch->caller->lodger;
	struct destination destination = { .port = port_of_socket(place) };
	g_autofree char *host = g_ascii_strdown(g_uri_get_host(fetch->url), -1);
	g_strlcpy(destination.host, host, sizeof(destination.host));
	struct in6_addr address = address_of_socket(place);
	g_autoptr(GArray) own = own_addresses();
	if (policy_opens(&lodger->policy, &destination, &address, own))
		return 0;
	g_autofree char *hint = lodger_explain(lodger, &destination, &address);
	return fail(error, ERROR_DENIED, "%s", hint);
}

static bool begin_file(struct fetch *fetch)
{
	const char *length = g_hash_table_lookup(fetch->response.headers, "content-length");
	gint64 size = HTTP_SIZE_UNKNOWN;
	if (length)
		g_ascii_string_to_signed(length, 10, 0, G_MAXINT64, &size, NULL);
	return fetch->caller->replying ||
	       caller_begin_reply(fetch->caller, 200, "application/octet-stream", size);
}

static int pass_on(void *context, const void *data, size_t size, struct error *error)
{
	struct fetch *fetch = context;
	if (!begin_file(fetch) || !caller_write(fetch->caller, data, size))
		return fail(error, ERROR_CANCELLED, "the caller has gone");
	return 0;
}

static int request_once(struct fetch *fetch, struct error *error)
{
	const struct index *index = indexes_find(fetch->indexes, fetch->url);
	bool is_file = !fetch->accept;
	g_autofree char *url = url_text(fetch->url);
	struct http_request request = {
		.method = is_file ? fetch->caller->method : "GET",
		.url = url,
		.headers = (const char *[]){ fetch->accept ?: "Accept: */*",
					     index ? index->authorization : NULL, NULL },
		.sink = is_file ? pass_on : NULL,
		.reply_limit_bytes = is_file ? 1 << 20 : PAGE_MAX_BYTES,
		.approve = index ? NULL : approve,
		.context = fetch,
		.deadline_us = fetch->deadline_us,
		.cancel_fd = fetch->caller->lodger->cancel_fd,
		.decompress = !is_file,
		/* Behind a proxy, approve() could not see the address that it is to judge. */
		.proxy_from_environment = index != NULL,
		.ca_file = fetch->indexes->ca_file,
	};
	if (http_fetch(&request, &fetch->response, error) == 0)
		return 0;
	if (error->kind == ERROR_DENIED)
		return -1;
	return fail_context(error, "The host could not fetch for %s from %s",
			    tool_names[fetch->indexes->tool], g_uri_get_host(fetch->url));
}

static int follow(struct fetch *fetch, struct error *error)
{
	const char *tool = tool_names[fetch->indexes->tool];
	for (int redirects = 0; fetch->url && redirects <= MAX_REDIRECTS; redirects++) {
		if (request_once(fetch, error) < 0)
			return -1;
		int status = fetch->response.status;
		const char *location = g_hash_table_lookup(fetch->response.headers, "location");
		if (status / 100 == 2)
			return 0;
		if (status / 100 != 3 || !location)
			return fail(error,
				    status == 404 || status == 410 ? ERROR_NOT_FOUND : ERROR_UNAVAILABLE,
				    "%s answered with status %d; check the settings of the host's own %s.",
				    g_uri_get_host(fetch->url), status, tool);
		g_autoptr(GUri) previous = fetch->url;
		fetch->url = url_resolve(previous, location);
	}
	return fail(error, ERROR_UNAVAILABLE,
		    "The host's %s index redirects too often, or not to an HTTP URL.", tool);
}

int fetch_page(struct caller *caller, const struct indexes *all, const char *url, const char *accept,
	       struct page *page, struct error *error)
{
	cleanup_with(fetch_clear) struct fetch fetch = { caller, all, accept,
							 deadline_after_ms(PAGE_TIMEOUT_MS),
							 url_resolve(NULL, url) };
	if (follow(&fetch, error) < 0)
		return -1;
	*page = (struct page){ g_steal_pointer(&fetch.url), g_steal_pointer(&fetch.response.body) };
	return 0;
}

int fetch_file(struct caller *caller, const struct indexes *all, const char *url, struct error *error)
{
	cleanup_with(fetch_clear) struct fetch fetch = { caller, all, NULL,
							 deadline_after_ms(FILE_TIMEOUT_MS),
							 url_resolve(NULL, url) };
	return follow(&fetch, error) < 0 ? -1 : pass_on(&fetch, "", 0, error);
}
