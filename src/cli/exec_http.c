#include <unistd.h>

#include "cli/common/commands.h"
#include "egress/gateway_process.h"

int exec_http(char **argv, struct error *error)
{
	g_autofree char *path = http_program_path();
	if (!path)
		return fail_errno(error, "find this program through /proc");
	execv(path, argv);
	return fail_errno(error, "run %s, which belongs beside sandlot", path);
}
