/* For the static program, which has no HTTP client and hands over before it would need one. */
#include "backend/remote/remote.h"

struct backend *remote_backend_open(enum remote_service service G_GNUC_UNUSED,
				    const struct remote_config *config G_GNUC_UNUSED,
				    struct backend *local G_GNUC_UNUSED,
				    const struct launcher_config *launcher G_GNUC_UNUSED, struct error *error)
{
	error_set(error, ERROR_INTERNAL, "only sandlot-http has the remote back ends");
	return NULL;
}
