/*
 * The links that the gateway issues in place of an index's own. Each holds its URL sealed under a key of the
 * engine, so a sandbox can neither make one nor read a token out of one, and none has to be remembered.
 */
#pragma once

#include "gateway/indexes.h"

#define SEALED_URL_PREFIX "/_file/"

/* The first call sets the key, and must come before any other use. */
void sealed_url_set_key(const unsigned char key[URL_KEY_BYTES]);

/* Where a link was read. */
struct sealed_url_source {
	enum package_tool tool;
	bool had_login; /* so the link may hold a token that only a sandbox with logins may use */
};

/* A whole URL that ends with the file's own name and fragment; or NULL. */
char *sealed_url_make(struct sealed_url_source source, GUri *url);

/* @path follows SEALED_URL_PREFIX. NULL unless it was issued under this key. */
GUri *sealed_url_open(const char *path, struct sealed_url_source *source);
