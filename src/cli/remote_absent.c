/* For the static program, which has no HTTP client and hands over before it would need one. */
#include "backend/kinds.h"

struct backend *remote_backend_open(enum remote_service service G_GNUC_UNUSED,
				    const struct backend_params *params G_GNUC_UNUSED, struct error *error)
{
	error_set(error, ERROR_INTERNAL, "only sandlot-http has the remote back ends");
	return NULL;
}
