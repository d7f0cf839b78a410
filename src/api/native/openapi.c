#include "api/native/native.h"
#include "api/native/routes.h"

static const unsigned char document[] = {
#include "openapi.inc"
};

int route_openapi(struct http_call *call, struct error *error)
{
	if (native_allow_query(call, error) < 0)
		return -1;
	return http_reply(call, 200, "application/json", document, sizeof(document));
}
