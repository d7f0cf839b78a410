/* The subcommands that serve clients until they are stopped. */
#pragma once

#include "cli/common/command.h"

extern const struct command server_command, mcp_command;
