/*
 * A persistent shell's list of commands: background processes that a client can later list and find by their
 * shell. Only those that shell_command_start began are on it, and only while the sandbox still keeps them
 * (see BACKGROUND_MAX_PROCESSES). Any thread may call.
 */
#pragma once

#include "sandbox/processes/background.h"

/* As background_start, for a @request with a `shell` and a `command`. Sets the `note` of @options itself. */
struct background *shell_command_start(const struct sandbox_use *use, struct run_request *request,
				       struct background_options options, struct error *error);

/* The whole command, as a JSON string that lives as long as the handle. */
json_t *shell_command_text(const struct background *command);

/* Returns a handle; or NULL if @shell has no command with that id. */
struct background *shell_command_find(const struct sandbox_use *use, const char *shell, const char *id);

/* As background_list, but only @shell's commands. */
GPtrArray *shell_commands_list(const struct sandbox_use *use, const char *shell);

/* Deletes the shell, then cancels and removes each of its commands. */
int shell_delete_with_commands(const struct sandbox_use *use, const char *shell, struct error *error);
