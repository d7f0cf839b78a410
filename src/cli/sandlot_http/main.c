/* sandlot-http: the program with every command. It also runs as the gateway and as the image worker. */
#include "cli/client/commands.h"
#include "cli/dispatch.h"
#include "cli/server/commands.h"
#include "egress/gateway_protocol.h"
#include "engine/agent/agent.h"
#include "gateway/gateway.h"
#include "images/import/worker.h"

static const struct command *const commands[] = {
	&server_command,
	&mcp_command,
	&agent_command,
	&create_command,
	&ls_command,
	&cp_command,
	&logs_command,
	&rm_command,
	&image_command,
	&snapshot_command,
	&fork_command,
	&rollback_command,
	&pause_command,
	&resume_command,
	&volume_command,
	&key_command,
	NULL,
};

static const struct http_features features = { commands, run_in_sandbox, execute_task };

int main(int argc, char **argv)
{
	cli_init_process();
	if (argc == 2 && g_str_equal(argv[1], GATEWAY_ARGUMENT))
		gateway_main();
	if (argc > 2 && g_str_equal(argv[1], IMAGE_WORKER_ARGUMENT))
		return image_worker_main(argv + 2);
	return cli_dispatch(&features, argc, argv);
}
