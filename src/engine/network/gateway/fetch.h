/*
 * Fetching from an index, or from where it points. Only an index's own origin gets its credentials; any other
 * must be public, or named by the operator. Nothing of the sandbox's request is passed on but what the URL
 * holds.
 */
#pragma once

#include "engine/network/gateway/caller.h"
#include "engine/network/gateway/indexes.h"

struct page {
	GUri *url; /* after redirects */
	GString *text;
};

void page_clear(struct page *page);
#define cleanup_page __attribute__((cleanup(page_clear)))

/* An error's message is a hint, and holds no URL. It is ERROR_NOT_FOUND if the index has no such thing. */
int fetch_page(struct caller *caller, const struct indexes *all, const char *url, const char *accept,
	       struct page *page, struct error *error);

/* Streams it to @caller. */
int fetch_file(struct caller *caller, const struct indexes *all, const char *url, struct error *error);
