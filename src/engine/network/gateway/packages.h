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
