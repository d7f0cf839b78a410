/* The part of packages.h that is particular to each tool: pip.c, npm.c and apt.c. */
#pragma once

#include "gateway/fetch.h"

/*
 * Serves one tool's requests. @path is what follows the tool's prefix. Only paths in the shape of a package's
 * are passed on, since the host's login would open others too, such as a list of its tokens. Fails as
 * fetch_page() does.
 */
typedef int package_server(struct gateway_call *call, const struct indexes *all, const char *path,
			   struct error *error);

package_server pip_serve;
package_server npm_serve;
package_server apt_serve;

/*
 * An image's apt asks the proxy for an archive by the archive's own URL. If @url lies in one of the host's
 * sources, or in a distribution's official archive of which the host has a mirror, returns the path at which
 * the gateway serves it; else NULL.
 */
char *apt_find_path(const char *url);
