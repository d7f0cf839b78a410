/* Matching a path against a glob. */
#include <fnmatch.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "guest/files/operations.h"

static const char *next_component(const char *path)
{
	path += strcspn(path, "/");
	return path + strspn(path, "/");
}

static bool component_matches(const char *glob, const char *path, int flags)
{
	char pattern[FILE_PATTERN_SIZE];
	char name[NAME_MAX + 1];
	snprintf(pattern, sizeof(pattern), "%.*s", (int)strcspn(glob, "/"), glob);
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(path, "/"), path);
	/* By characters if both are UTF-8, and otherwise by bytes. */
	setlocale(LC_CTYPE, "C.UTF-8");
	if (mbstowcs(NULL, pattern, 0) == (size_t)-1 || mbstowcs(NULL, name, 0) == (size_t)-1)
		setlocale(LC_CTYPE, "C");
	return fnmatch(pattern, name, flags) == 0;
}

bool glob_matches(const char *glob, const char *path, bool ignore_case)
{
	const char *last_slash = strrchr(path, '/');
	if (last_slash && !strchr(glob, '/'))
		path = last_slash + 1;

	/* On a mismatch, the latest ** takes one more component. No earlier ** need be tried again. */
	const char *retry_glob = NULL;
	const char *retry_path = NULL;
	while (*path) {
		if (strncmp(glob, "**", 2) == 0 && (!glob[2] || glob[2] == '/')) {
			glob = retry_glob = next_component(glob);
			retry_path = path;
		} else if (*glob && component_matches(glob, path, ignore_case ? FNM_CASEFOLD : 0)) {
			glob = next_component(glob);
			path = next_component(path);
		} else if (retry_glob) {
			glob = retry_glob;
			path = retry_path = next_component(retry_path);
		} else {
			return false;
		}
	}
	return !*glob;
}
