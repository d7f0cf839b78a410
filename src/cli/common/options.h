/*
 * Every option of every subcommand, as one table. An option that is also a setting takes its value from its
 * flag, else from its SANDLOT_ variable, else from the INI file.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "base/error.h"

enum option_id {
	OPTION_CODE,
	OPTION_COMMAND,
	OPTION_LANGUAGE,
	OPTION_JOBS,
	OPTION_SHARD,
	OPTION_COLD,
	OPTION_LISTEN,
	OPTION_MAX_SANDBOXES,
	OPTION_MAX_CONNECTIONS,
	OPTION_MAX_BUFFER_MEMORY,
	OPTION_MAX_LOG_MEMORY,
	OPTION_MAX_RECORD_MEMORY,
	OPTION_POOL,
	OPTION_HISTORY,
	OPTION_TLS_CERT,
	OPTION_TLS_KEY,
	OPTION_ALLOWED_HOSTS,
	OPTION_ALLOWED_ORIGINS,
	OPTION_TOOLS,
	OPTION_TOOL_TIMEOUT,
	OPTION_STRUCTURED_CONTENT,
	OPTION_SLOTS,
	OPTION_SLOT_BASE,
	OPTION_PREVIEW_DOMAIN,
	OPTION_DAYTONA_EXEC_TIMEOUT,
	OPTION_CLUSTER,
	OPTION_CLUSTER_LISTEN,
	OPTION_SERVER_NUMBER,
	OPTION_SHUTDOWN_GRACE,
	OPTION_LOG_LEVEL,
	OPTION_SANDBOX,
	OPTION_NAME,
	OPTION_LABEL,
	OPTION_IDLE_TIMEOUT,
	OPTION_LIFETIME,
	OPTION_REPLACE,
	OPTION_UNUSED_FOR,
	OPTION_FOLLOW,
	OPTION_PURGE,
	OPTION_PURGE_IMAGE,
	OPTION_TIMEOUT,
	OPTION_IMAGE,
	OPTION_IMAGE_RIGHTS,
	OPTION_MAX_IMAGE_SIZE,
	OPTION_SNAPSHOT_QUOTA,
	OPTION_CONTAINERFILE,
	OPTION_INSECURE,
	OPTION_OFFLINE,
	OPTION_SNAPSHOT,
	OPTION_MEMORY,
	OPTION_CPUS,
	OPTION_PROCESSES,
	OPTION_DISK,
	OPTION_MAX_MEMORY,
	OPTION_MAX_CPUS,
	OPTION_MAX_PROCESSES,
	OPTION_MAX_DISK,
	OPTION_MAX_NETWORK,
	OPTION_INDEX_LOGINS,
	OPTION_NETWORK,
	OPTION_ALLOW,
	OPTION_ENV,
	OPTION_CWD,
	OPTION_WORKSPACE,
	OPTION_PROJECT,
	OPTION_MOUNT,
	OPTION_VOLUME,
	OPTION_PYTHON,
	OPTION_OUTPUT,
	OPTION_EXPECT,
	OPTION_INSTALL_MISSING,
	OPTION_INSTALLABLE,
	OPTION_AGENT_FALLBACK,
	OPTION_MAX_STEPS,
	OPTION_MODEL_URL,
	OPTION_MODEL,
	OPTION_JSON,
	OPTION_BACKENDS,
	OPTION_PODMAN_RUNTIME,
	OPTION_E2B_URL,
	OPTION_E2B_TEMPLATE,
	OPTION_DAYTONA_URL,
	OPTION_DAYTONA_SNAPSHOT,
	OPTION_REMOTE_TIMEOUT,
	OPTION_FOLLOW_LIMIT,
	OPTION_CGROUPS,
	OPTION_STATE_DIR,
	OPTION_URL,
	OPTION_CA_CERT,
	OPTION_HELP,
	OPTION_COUNT,
};

/* Which subcommands take an option. */
enum option_scope {
	FOR_RUN = 1 << 0,
	FOR_EXEC = 1 << 1,
	FOR_SHELL = 1 << 2,
	FOR_BATCH = 1 << 3,
	FOR_DOCTOR = 1 << 4,
	FOR_SERVER = 1 << 5,
	FOR_MCP = 1 << 6,
	FOR_LS = 1 << 7,
	FOR_CREATE = 1 << 8,
	FOR_RM = 1 << 9,
	FOR_CP = 1 << 10,
	FOR_LOGS = 1 << 11,
	FOR_KEY = 1 << 12,
	FOR_IMAGE = 1 << 13,
	FOR_SNAPSHOT = 1 << 14,
	FOR_VOLUME = 1 << 15,
	FOR_FORK = 1 << 16,
	FOR_STATE_CHANGE = 1 << 17, /* rollback, pause and resume */
	FOR_AGENT = 1 << 20,
};

struct run;

struct options {
	const char *command;
	enum option_scope scope;
	GPtrArray *values[OPTION_COUNT]; /* NULL where none was given */
	char *origins[OPTION_COUNT];     /* "--memory", "SANDLOT_MEMORY", or the file and key */
	char **operands;                 /* NULL-terminated */
	int operands_before_dashes;      /* how many came before "--"; all of them if there was none */

	/* The agent's loop, for --model-url. The dispatcher sets it; NULL in the static program. */
	int (*execute_task)(struct run *run, void *user, struct error *error);
};

/* @argv begins with the subcommand's name, and must outlive @options. */
int options_parse(struct options *options, enum option_scope scope, int argc, char **argv,
		  struct error *error);
void options_clear(struct options *options);

int options_expect_operands(const struct options *options, unsigned least, unsigned most,
			    struct error *error);

/* The last value given, or NULL. An option that takes no value has "". */
const char *option_value(const struct options *options, enum option_id id);

/* Every value given, NULL-terminated. */
const char *const *option_values(const struct options *options, enum option_id id);

/* Every value given, split at commas and blanks as well. The caller frees it. */
char **option_list(const struct options *options, enum option_id id);

/* Each leaves its target alone if the option was not given. */
int option_number(const struct options *options, enum option_id id, double *number, struct error *error);
int option_count(const struct options *options, enum option_id id, unsigned least, unsigned most,
		 unsigned *count, struct error *error);
int option_switch(const struct options *options, enum option_id id, bool *on, struct error *error);

/* Such as 512M or 1.5G. A bare number is in MiB. */
int option_megabytes(const struct options *options, enum option_id id, double *megabytes,
		     struct error *error);

/* Prefixes the error's message with @value and the flag, variable or file that it came from. Returns -1. */
int option_blame(const struct options *options, enum option_id id, const char *value, struct error *error);

void options_print_help(enum option_scope scope);
