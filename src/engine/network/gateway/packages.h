/* The read-only view of the host's package indexes. */
#pragma once

#include "engine/network/gateway/fetch.h"

void packages_serve(struct caller *caller);

/*
 * Each tool's part. @path follows the tool's folder. Only paths in the shape of a package's are passed on,
 * since the host's credentials would open others too, such as a list of its tokens. Fails as fetch_page does.
 */
typedef int package_server(struct caller *caller, const struct indexes *all, const char *path,
			   struct error *error);

package_server pip_serve;
package_server npm_serve;
package_server apt_serve;

/*
 * An image's apt asks the proxy for an archive by its own address. If @url lies in one of the host's sources,
 * or in a distribution's own archive that the host has a mirror of, returns the path under which the gateway
 * has it.
 */
char *apt_find_path(const char *url);

/* As packages_serve, for that path. */
void packages_serve_path(struct caller *caller, const char *path);
