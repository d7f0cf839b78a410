/*
 * Sealed URLs, which the gateway gives a sandbox in place of an index's own. Each holds the real URL,
 * encrypted and authenticated under the engine's key. So a sandbox can neither forge one nor read a token out
 * of one, and the gateway has none to remember.
 */
#pragma once

#include "gateway/indexes.h"

#define SEALED_URL_PREFIX "/_file/"

/* The first call sets the key, and must come before any other use. */
void sealed_url_set_key(const unsigned char key[URL_KEY_BYTES]);

/* Where the real URL came from. This is sealed with it. */
struct sealed_url_source {
	enum package_tool tool;
	bool had_login; /* the page was fetched with a login, so the URL may hold a secret token */
};

/* Returns the sealed form of @url, which ends with the file's own name and fragment; or NULL. */
char *sealed_url_make(struct sealed_url_source source, GUri *url);

/* Returns the real URL, given the @path that follows SEALED_URL_PREFIX; NULL unless our key sealed it. */
GUri *sealed_url_open(const char *path, struct sealed_url_source *source);
