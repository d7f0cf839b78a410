/* `sandlot`: the static program, which starts quickly because it links no HTTP library and no store. */
#include "backend/kinds.h"
#include "cli/dispatch.h"

/* Only satisfies the linker: a command that lists a remote back end is passed to sandlot-http first. */
struct backend *remote_backend_open(enum remote_service service G_GNUC_UNUSED,
				    const struct backend_params *params G_GNUC_UNUSED, struct error *error)
{
	error_set(error, ERROR_INTERNAL, "only sandlot-http has the remote back ends");
	return NULL;
}

int main(int argc, char **argv)
{
	cli_init_process();
	return cli_dispatch(NULL, argc, argv);
}
