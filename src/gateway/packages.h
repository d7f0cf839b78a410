/* The read-only view of the host's package indexes. */
#pragma once

#include "gateway/fetch.h"
#include "gateway/sealed_url.h"

enum {
	MAX_NAME_BYTES = 100 /* of a project of pip's, or a package of npm's */
};

/* Answers a request whose target is a path on the gateway itself. */
void packages_serve(struct gateway_call *call);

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

/* Fails with ERROR_DENIED past @max_bytes. */
int check_name_length(size_t bytes, size_t max_bytes, struct error *error);

/* The source to seal into the URLs of a page that @call gets from @index. */
struct sealed_url_source sealed_url_source_of(const struct gateway_call *call, const struct indexes *all,
					      const struct index *index);

/*
 * An image's apt asks the proxy for an archive by the archive's own URL. If @url lies in one of the host's
 * sources, or in a distribution's official archive of which the host has a mirror, returns the path at which
 * the gateway serves it; else NULL.
 */
char *apt_find_path(const char *url);

/* As packages_serve(), but for @path instead of the request's target. */
void packages_serve_path(struct gateway_call *call, const char *path);
