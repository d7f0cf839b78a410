/* Private to this folder: one run of git. */
#pragma once

#include "sandbox/git/git.h"

struct git_command {
	/* Git's arguments. Those that are NULL are left out. */
	const char *words[12];
	/* The caller's paths, which follow a "--". */
	char *const *paths;
	const char *input;
	bool anywhere;         /* it needs no repository, and does not start in @path */
	bool may_find_nothing; /* status 1 is no failure */
	char **env;
};

/* Returns git's output, which the caller frees; or NULL. */
GString *git_run_for_output(struct git *git, const struct git_command *command, struct error *error);

/* Like git_run_for_output, where the output is of no interest. */
int git_run(struct git *git, const struct git_command *command, struct error *error);

/* Fails unless @value was given. */
int git_require(const void *value, const char *name, struct error *error);

/* Returns the option for the request's scope, such as "--global"; or NULL. */
const char *git_scope(const struct git_request *request, struct error *error);
