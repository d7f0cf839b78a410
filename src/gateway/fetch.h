/*
 * Fetching from a package index, or from a URL that the index refers to. The host's login goes only to the
 * index's own origin, and only for a sandbox that may use it; any other origin must be public, or opened by
 * the operator. Nothing of the sandbox's request is passed on but what the URL holds. No page or file is ever
 * held whole.
 */
#pragma once

#include "gateway/gateway_call.h"
#include "gateway/indexes.h"
#include "gateway/sealed_url.h"

/* Gets each piece of a page as it arrives. @url is the page's, after redirects. Its error ends the fetch. */
typedef int page_reader(void *context, GUri *url, const char *bytes, size_t size, struct error *error);

/*
 * Passes the page at @url to @read. An error's message is fit to be a hint, and holds no URL. Its kind is
 * ERROR_NOT_FOUND if the index has no such page.
 */
int fetch_page(struct gateway_call *call, const struct indexes *all, const char *url, const char *accept,
	       page_reader *read, void *context, struct error *error);

/* Streams the file at @url as the reply to @call. Fails as fetch_page() does. */
int fetch_file(struct gateway_call *call, const struct indexes *all, const char *url, struct error *error);

/*
 * Moves @text into the reply if it is long enough or @is_last. Until the first part has gone, the reply can
 * still be an error.
 */
int send_page_part(struct gateway_call *call, const char *type, GString *text, bool is_last,
		   struct error *error);

/* The source to seal into the URLs of a page that @call gets from @index. */
struct sealed_url_source sealed_url_source_of(const struct gateway_call *call, const struct indexes *all,
					      const struct index *index);

/* Whether @index, which may be NULL, has a login that the sandbox of @call may not use. */
bool login_is_withheld(const struct gateway_call *call, const struct index *index);

#define LOGIN_WITHHELD                                                                                       \
	"The host's login for that package index is not lent to this API key; the server's operator can name the key in --index-logins."
