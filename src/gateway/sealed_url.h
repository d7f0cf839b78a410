/*
 * The links that the gateway issues in place of an index's own. Each holds its URL sealed under a key of the
 * engine, so a sandbox can neither make one nor read a token out of one, and none has to be remembered.
 */
#pragma once

#include "gateway/indexes.h"

#define LINK_FOLDER "/_file/"

/* The first call sets the key, and must come before any other use. */
void links_use_key(const unsigned char key[URL_KEY_BYTES]);

/* Where a link was read. */
struct link_source {
	enum tool tool;
	bool had_login; /* so the link may hold a token that only a sandbox with logins may use */
};

/* A whole URL that ends with the file's own name and fragment; or NULL. */
char *link_issue(struct link_source source, GUri *url);

/* @path follows LINK_FOLDER. NULL unless it was issued under this key. */
GUri *link_open(const char *path, struct link_source *source);
