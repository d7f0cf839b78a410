/*
 * The links that the gateway issues in place of an index's own. Each holds its URL sealed under a key of this
 * process, so a sandbox can neither make one nor read a token out of one, and none has to be remembered.
 */
#pragma once

#include "engine/network/gateway/indexes.h"

#define LINK_FOLDER "/_file/"

/* A whole URL that ends with the file's own name and fragment; or NULL. */
char *link_issue(enum tool tool, GUri *url);

/* @path follows LINK_FOLDER. NULL unless this process issued it. */
GUri *link_open(const char *path, enum tool *tool);
