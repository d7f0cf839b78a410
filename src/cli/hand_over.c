#include <unistd.h>

#include "cli/commands.h"
#include "engine/network/spawn.h"

int hand_over(char **argv, struct error *error)
{
	g_autofree char *path = http_program_path();
	if (!path)
		return fail_errno(error, "find this program through /proc");
	execv(path, argv);
	return fail_errno(error, "run %s, which belongs beside sandlot", path);
}
