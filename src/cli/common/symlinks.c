#include "cli/common/symlinks.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

char *confine_link(const char *target, struct tree_position position)
{
	g_autoptr(GString) text = g_string_new(NULL);
	unsigned room = position.depth - 1;
	if (target[0] == '/') {
		size_t length = g_str_equal(position.top, "/") ? 0 : strlen(position.top);
		if (strncmp(target, position.top, length) != 0 || (target[length] && target[length] != '/'))
			return NULL;
		target += length + strspn(target + length, "/");
		for (; room > 0; room--)
			g_string_append(text, "../");
		g_string_append(text, target[0] ? target : ".");
	} else {
		g_string_append(text, target);
	}
	g_auto(GStrv) steps = g_strsplit(target, "/", -1);
	for (char **step = steps; *step; step++) {
		if (!g_str_equal(*step, ".."))
			room = (*step)[0] && !g_str_equal(*step, ".") ? 0 : room;
		else if (room-- == 0)
			return NULL;
	}
	return g_string_free(g_steal_pointer(&text), FALSE);
}

int replace_with_link(int folder_fd, const char *name, const char *text)
{
	g_autofree char *partial = g_strdup_printf(".sandlot-%08x.part", g_random_int());
	if (symlinkat(text, folder_fd, partial) < 0)
		return -1;
	if (renameat(folder_fd, partial, folder_fd, name) == 0)
		return 0;
	int cause = errno;
	unlinkat(folder_fd, partial, 0);
	errno = cause;
	return -1;
}
