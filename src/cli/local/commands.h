/* The subcommands that need no server. Both programs have them. */
#pragma once

#include "cli/common/command.h"

extern const struct command run_command, exec_command, shell_command, batch_command, doctor_command;
