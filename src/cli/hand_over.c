#include <unistd.h>

#include "cli/commands.h"

int hand_over(char **argv, struct error *error)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *folder = g_path_get_dirname(self ? self : argv[0]);
	g_autofree char *path = g_build_filename(folder, "sandlot-http", NULL);
	execv(path, argv);
	return fail_errno(error, "run %s, which belongs beside sandlot", path);
}
