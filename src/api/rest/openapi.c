/* Serves openapi.json, which is embedded at build time. */
#include "api/rest/rest.h"
#include "api/rest/routes.h"

static const unsigned char document[] = {
#include "api/rest/openapi.inc"
};

int route_openapi(struct http_call *call, struct error *error)
{
	if (rest_allow_query(call, error) < 0)
		return -1;
	return http_reply(call, 200, "application/json", document, sizeof(document));
}
