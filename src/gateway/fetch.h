/*
 * Fetching from an index, or from where it points. Only an index's own origin gets its login, and only for a
 * sandbox that is lent it; any other origin must be public, or named by the operator. Nothing of the
 * sandbox's request is passed on but what the URL holds. No page or file is ever held whole.
 */
#pragma once

#include "gateway/gateway_call.h"
#include "gateway/indexes.h"

/* Gets each piece of a page as it arrives. @url is the page's, after redirects. Its error ends the fetch. */
typedef int page_reader(void *context, GUri *url, const char *bytes, size_t size, struct error *error);

/* An error's message is a hint, and holds no URL. It is ERROR_NOT_FOUND if the index has no such thing. */
int fetch_page(struct gateway_call *call, const struct indexes *all, const char *url, const char *accept,
	       page_reader *read, void *context, struct error *error);

/* Streams it to @call. */
int fetch_file(struct gateway_call *call, const struct indexes *all, const char *url, struct error *error);

/* Empties @text into the reply, once enough has gathered or @is_last. Until then an error can still be sent.
 */
int send_page_part(struct gateway_call *call, const char *type, GString *text, bool is_last,
		   struct error *error);

/* Whether the host has a login for @index, which may be NULL, that @call's sandbox is not lent. */
bool login_is_withheld(const struct gateway_call *call, const struct index *index);

#define LOGIN_WITHHELD                                                                                       \
	"The host's login for that package index is not lent to this API key; the server's operator can name the key in --index-logins."
