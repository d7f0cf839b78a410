/* The subcommands that make HTTP requests: to a Sandlot server, an image registry or a model. */
#pragma once

#include "cli/common/command.h"

extern const struct command agent_command, image_command;
extern const struct command ls_command, create_command, rm_command, cp_command, logs_command, key_command;
extern const struct command snapshot_command, fork_command, rollback_command, pause_command, resume_command,
	volume_command;

/* Carries out `run`, `exec`, `shell` or `agent` in the server's sandbox that --sandbox names. */
int run_in_sandbox(const struct options *options, request_builder *build_request, struct error *error);
