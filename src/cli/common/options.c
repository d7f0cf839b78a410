#include "cli/common/options.h"

#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/common/ini.h"

/* Groups of subcommands that share options. */
enum {
	ONE_RUN_COMMANDS = FOR_RUN | FOR_EXEC | FOR_SHELL | FOR_AGENT,
	RUN_COMMANDS = ONE_RUN_COMMANDS | FOR_BATCH,
	COPY_COMMANDS = FOR_SNAPSHOT | FOR_FORK,
	CLIENT_COMMANDS = COPY_COMMANDS | FOR_VOLUME | FOR_STATE_CHANGE | FOR_LS | FOR_CREATE | FOR_RM |
			  FOR_CP | FOR_LOGS | FOR_KEY | FOR_IMAGE,
	BOX_COMMANDS = RUN_COMMANDS | FOR_SERVER | FOR_MCP,
	RECOVERY_COMMANDS = FOR_RUN | FOR_BATCH | FOR_AGENT,
	ENGINE_COMMANDS = BOX_COMMANDS | FOR_DOCTOR
};

static const struct option_row {
	const char *name;
	const char *argument; /* NULL if it takes none */
	unsigned scopes;
	bool is_setting;
	const char *help;
	char letter;
} rows[OPTION_COUNT] = {
	/* clang-format off */
	[OPTION_CODE] = { "code", "CODE", FOR_RUN, false, "Run CODE instead of a file", 'c' },
	[OPTION_COMMAND] = { "command", "TEXT", FOR_EXEC, false, "Run TEXT in bash", 'c' },
	[OPTION_LANGUAGE] = { "language", "NAME", FOR_RUN | FOR_BATCH | FOR_CREATE, false, "python, javascript, typescript, bash, c or cpp", 'l' },
	[OPTION_JOBS] = { "jobs", "N", FOR_BATCH, true, "Run N at once (default: one for each core)", 'j' },
	[OPTION_SHARD] = { "shard", "I/N", FOR_BATCH, false, "Run every Nth request, starting at I; I counts from 0" },
	[OPTION_COLD] = { "cold", NULL, FOR_BATCH, false, "Start each Python afresh, not forked from a warm one" },
	[OPTION_LISTEN] = { "listen", "HOST:PORT", FOR_SERVER, true, "Where to listen (default 127.0.0.1:7420); port 0 picks a free one" },
	[OPTION_MAX_SANDBOXES] = { "max-sandboxes", "N", FOR_SERVER, true, "How many may run at once, one-shot runs included (default 4096)" },
	[OPTION_MAX_CONNECTIONS] = { "max-connections", "N", FOR_SERVER, true, "How many clients may be connected (default 4096)" },
	[OPTION_MAX_BUFFER_MEMORY] = { "max-buffer-memory", "SIZE", FOR_SERVER | FOR_MCP, true, "The most that large requests, replies and results may hold together (default 1G)" },
	[OPTION_MAX_LOG_MEMORY] = { "max-log-memory", "SIZE", FOR_SERVER | FOR_MCP, true, "The most that background processes' output may hold together (default 512M)" },
	[OPTION_MAX_RECORD_MEMORY] = { "max-record-memory", "SIZE", FOR_SERVER, true, "The most that all sandboxes' variables, labels and other fields may hold together (default 512M)" },
	[OPTION_POOL] = { "pool", "N", FOR_SERVER, true, "How many unused sandboxes to keep ready (default 4)" },
	[OPTION_HISTORY] = { "history", "N", FOR_SERVER, true, "How many runs to remember, with their code and output (default 200); 0 for none" },
	[OPTION_TLS_CERT] = { "tls-cert", "FILE", FOR_SERVER, true, "Serve HTTPS with this PEM certificate chain" },
	[OPTION_TLS_KEY] = { "tls-key", "FILE", FOR_SERVER, true, "Its PEM private key" },
	[OPTION_ALLOWED_HOSTS] = { "allowed-hosts", "A,B", FOR_SERVER, true, "Names that clients may call the server by, besides localhost and addresses" },
	[OPTION_ALLOWED_ORIGINS] = { "allowed-origins", "A,B", FOR_SERVER, true, "Other web origins that may call, such as https://app.example" },
	[OPTION_TOOLS] = { "tools", "A,B", FOR_SERVER | FOR_MCP, true, "MCP tools to offer: all (default), the sandbox or shell family, or names" },
	[OPTION_TOOL_TIMEOUT] = { "tool-timeout", "SECONDS", FOR_SERVER | FOR_MCP, true, "Time limit of an MCP call that sets none (default 50); 0 for none" },
	[OPTION_STRUCTURED_CONTENT] = { "structured-content", "on|off", FOR_SERVER | FOR_MCP, true, "Also give MCP results as JSON, for programs (default off: clients hide the text for it)" },
	[OPTION_SLOTS] = { "slots", "on|off", FOR_SERVER, true, "Show services on the host's loopback (default: on while there is one key)" },
	[OPTION_SLOT_BASE] = { "slot-base", "PORT", FOR_SERVER | FOR_MCP, true, "The host port of slot 0's port 47200 (default 10000)" },
	[OPTION_PREVIEW_DOMAIN] = { "preview-domain", "NAME", FOR_SERVER, true, "Serve previews as PORT-ID.NAME" },
	[OPTION_DAYTONA_EXEC_TIMEOUT] = { "daytona-exec-timeout", "SECONDS", FOR_SERVER, true, "Time limit of a Daytona exec that sets none (default 0, for none)" },
	[OPTION_CLUSTER] = { "cluster", "FILE", FOR_SERVER, true, "Join the servers that FILE lists, each as NUMBER HOST:PORT" },
	[OPTION_CLUSTER_LISTEN] = { "cluster-listen", "HOST:PORT", FOR_SERVER, true, "Where to listen for them (default: this server's address in FILE)" },
	[OPTION_SERVER_NUMBER] = { "server-number", "N", FOR_SERVER, true, "This server's number, which begins its sandboxes' ids (default 0)" },
	[OPTION_SHUTDOWN_GRACE] = { "shutdown-grace", "SECONDS", FOR_SERVER, true, "How long requests may go on after SIGTERM (default 10)" },
	[OPTION_LOG_LEVEL] = { "log-level", "LEVEL", FOR_SERVER, true, "debug, info, warning, error or off (default info)" },
	[OPTION_SANDBOX] = { "sandbox", "ID", ONE_RUN_COMMANDS, false, "Use this sandbox on a server, by id or name, instead of a new one", 's' },
	[OPTION_NAME] = { "name", "NAME", COPY_COMMANDS | FOR_CREATE | FOR_KEY | FOR_IMAGE, false, "What to call the new one" },
	[OPTION_LABEL] = { "label", "NAME=VALUE", FOR_CREATE | FOR_LS, false, "A label that the sandbox has. Repeatable" },
	[OPTION_IDLE_TIMEOUT] = { "idle-timeout", "SECONDS", FOR_CREATE, false, "Stop it, keeping its files, once it has been idle for this long" },
	[OPTION_LIFETIME] = { "lifetime", "SECONDS", FOR_CREATE, false, "Delete it after this long" },
	[OPTION_REPLACE] = { "replace", NULL, FOR_SNAPSHOT, false, "With create: delete the snapshot that has this name already" },
	[OPTION_UNUSED_FOR] = { "idle-timeout", "SECONDS", FOR_SNAPSHOT, false, "With create: delete it once it has been unused for this long; 0 for never" },
	[OPTION_FOLLOW] = { "follow", NULL, FOR_LOGS, false, "Go on printing until the process ends", 'f' },
	[OPTION_PURGE] = { "purge", NULL, FOR_KEY, false, "With revoke: also delete the key's sandboxes, snapshots, volumes and record" },
	[OPTION_PURGE_IMAGE] = { "purge", NULL, FOR_IMAGE, false, "With rm: also delete the files that `sandlot mcp` keeps on the image" },
	[OPTION_TIMEOUT] = { "timeout", "SECONDS", RUN_COMMANDS, true, "Stop the run after this long; 0 for never" },
	[OPTION_IMAGE] = { "image", "NAME", BOX_COMMANDS | FOR_CREATE, true, "Use an OCI image from `sandlot image ls`, not the host's system" },
	[OPTION_IMAGE_RIGHTS] = { "image-rights", "RIGHTS", FOR_SERVER, true, "What the first key may do to images: none (default), pull (also import and remove) or build" },
	[OPTION_MAX_IMAGE_SIZE] = { "max-image-size", "SIZE", FOR_SERVER | FOR_IMAGE, true, "The most that an image may unpack to (default 32G)" },
	[OPTION_SNAPSHOT_QUOTA] = { "snapshot-quota", "SIZE", FOR_SERVER, true, "The most that one key's snapshots may hold together (default 256G); 0 for no limit" },
	[OPTION_CONTAINERFILE] = { "file", "FILE", FOR_IMAGE, false, "With build: the Containerfile (default: the folder's Containerfile or Dockerfile)", 'f' },
	[OPTION_INSECURE] = { "insecure", NULL, FOR_IMAGE, false, "Allow a registry that has no TLS, or no valid certificate" },
	[OPTION_OFFLINE] = { "offline", NULL, FOR_IMAGE, false, "With build: give its steps no network" },
	[OPTION_SNAPSHOT] = { "snapshot", "NAME", RUN_COMMANDS | FOR_CREATE, false, "Start with the files and image of one from `sandlot snapshot ls`" },
	[OPTION_MEMORY] = { "memory", "SIZE", BOX_COMMANDS | FOR_CREATE, true, "Memory limit, such as 512M (default 1G)" },
	[OPTION_CPUS] = { "cpus", "N", BOX_COMMANDS | FOR_CREATE, true, "Processor limit, such as 0.5 (default 2)" },
	[OPTION_PROCESSES] = { "processes", "N", BOX_COMMANDS | FOR_CREATE, true, "Limit on processes and threads (default 512)" },
	[OPTION_DISK] = { "disk", "SIZE", BOX_COMMANDS | FOR_CREATE, true, "Limit on files written (default 4G)" },
	[OPTION_MAX_MEMORY] = { "max-memory", "SIZE", FOR_SERVER, true, "The most memory a request may ask for (default 64G)" },
	[OPTION_MAX_CPUS] = { "max-cpus", "N", FOR_SERVER, true, "The most processors (default 64)" },
	[OPTION_MAX_PROCESSES] = { "max-processes", "N", FOR_SERVER, true, "The most processes and threads (default 16384)" },
	[OPTION_MAX_DISK] = { "max-disk", "SIZE", FOR_SERVER, true, "The most disk (default 1T)" },
	[OPTION_MAX_NETWORK] = { "max-network", "MODE", FOR_SERVER, true, "The most a request may ask for: none, packages (default), allow or open" },
	[OPTION_INDEX_LOGINS] = { "index-logins", "A,B", FOR_SERVER, true, "Keys besides the first, by id or name, that may use the host's logins for package indexes; * for all" },
	[OPTION_NETWORK] = { "network", "MODE", BOX_COMMANDS | FOR_CREATE, true, "none, packages (default: pip, npm and apt) or open" },
	[OPTION_ALLOW] = { "allow", "HOST[:PORT]", BOX_COMMANDS | FOR_CREATE, true, "Also reach a host, *.suffix or CIDR range. Repeatable" },
	[OPTION_ENV] = { "env", "NAME=VALUE", RUN_COMMANDS | FOR_MCP | FOR_CREATE, false, "Set a variable; none of yours is inherited. Repeatable", 'e' },
	[OPTION_CWD] = { "cwd", "DIR", RUN_COMMANDS, false, "Start in DIR instead of /workspace" },
	[OPTION_WORKSPACE] = { "workspace", "DIR", RUN_COMMANDS | FOR_MCP, false, "Use a host folder as /workspace, writable", 'w' },
	[OPTION_PROJECT] = { "project", "DIR", FOR_MCP, false, "Use the files kept for that project (default: the current folder); none for a common set" },
	[OPTION_MOUNT] = { "mount", "HOST:GUEST[:rw]", BOX_COMMANDS, false, "Show a host path inside, read-only unless :rw. Repeatable" },
	[OPTION_VOLUME] = { "volume", "NAME:PATH[:ro]", RUN_COMMANDS | FOR_CREATE, false, "Mount one from `sandlot volume ls`, whose --help says more. Repeatable" },
	[OPTION_PYTHON] = { "python", "PATH", ENGINE_COMMANDS, true, "Use a venv, conda or pyenv interpreter, read-only" },
	[OPTION_OUTPUT] = { "output", "DIR", ONE_RUN_COMMANDS, false, "Keep new files and charts in DIR", 'o' },
	[OPTION_EXPECT] = { "expect", "PATH", RECOVERY_COMMANDS | FOR_EXEC, false, "Fail unless PATH exists afterwards and is not empty. Repeatable" },
	[OPTION_INSTALL_MISSING] = { "install-missing", NULL, RECOVERY_COMMANDS, false, "If an import is missing, install its package and run once more" },
	[OPTION_INSTALLABLE] = { "installable", "A,B", RECOVERY_COMMANDS | FOR_SERVER | FOR_MCP, true, "The only packages that may be installed in that way, or none (default: any)" },
	[OPTION_AGENT_FALLBACK] = { "agent-fallback", NULL, FOR_RUN | FOR_BATCH, false, "If the run fails, have the model do its work in the same sandbox" },
	[OPTION_MAX_STEPS] = { "max-steps", "N", RECOVERY_COMMANDS, false, "How many replies to ask the model for (default 10)" },
	[OPTION_MODEL_URL] = { "model-url", "URL", RECOVERY_COMMANDS | FOR_SERVER | FOR_MCP, true, "The agent's OpenAI-compatible endpoint; its key is SANDLOT_MODEL_KEY" },
	[OPTION_MODEL] = { "model", "NAME", RECOVERY_COMMANDS | FOR_SERVER | FOR_MCP, true, "The model to ask for there" },
	[OPTION_JSON] = { "json", NULL, COPY_COMMANDS | FOR_VOLUME | FOR_RUN | FOR_AGENT | FOR_EXEC | FOR_DOCTOR | FOR_LS | FOR_CREATE | FOR_LOGS | FOR_KEY | FOR_IMAGE, false, "Print the result as JSON" },
	[OPTION_BACKENDS] = { "backends", "A,B", ENGINE_COMMANDS, true, "Where code may run, in order of preference (default native)" },
	[OPTION_PODMAN_RUNTIME] = { "podman-runtime", "NAME", ENGINE_COMMANDS, true, "The podman back end's OCI runtime, such as runsc for gVisor" },
	[OPTION_E2B_URL] = { "e2b-url", "URL", ENGINE_COMMANDS, true, "The API of the e2b back end, whose key is SANDLOT_E2B_KEY" },
	[OPTION_E2B_TEMPLATE] = { "e2b-template", "NAME", ENGINE_COMMANDS, true, "What its sandboxes start from (default code-interpreter-v1)" },
	[OPTION_DAYTONA_URL] = { "daytona-url", "URL", ENGINE_COMMANDS, true, "The API of the daytona back end, whose key is SANDLOT_DAYTONA_KEY" },
	[OPTION_DAYTONA_SNAPSHOT] = { "daytona-snapshot", "NAME", ENGINE_COMMANDS, true, "What its sandboxes start from (default: the service's choice)" },
	[OPTION_REMOTE_TIMEOUT] = { "remote-timeout", "SECONDS", ENGINE_COMMANDS, true, "How long a remote back end may be silent (default 20)" },
	[OPTION_FOLLOW_LIMIT] = { "follow-limit", "SIZE", ENGINE_COMMANDS, true, "How much of a remote workspace is copied, to follow a failover (default 256M)" },
	[OPTION_CGROUPS] = { "cgroups", "on|off", ENGINE_COMMANDS, true, "With off, limit by supervision even where cgroups could" },
	[OPTION_STATE_DIR] = { "state-dir", "DIR", ENGINE_COMMANDS | CLIENT_COMMANDS, true, "Where sandboxes' files live, and a server's key" },
	[OPTION_URL] = { "url", "URL", ONE_RUN_COMMANDS | CLIENT_COMMANDS, true, "The server (default http://127.0.0.1:7420)" },
	[OPTION_CA_CERT] = { "ca-cert", "FILE", ONE_RUN_COMMANDS | CLIENT_COMMANDS, true, "PEM certificates to trust for an https server, instead of the system's" },
	[OPTION_HELP] = { "help", NULL, ~0U, false, "Show this help", 'h' },
	/* clang-format on */
};

/* getopt_long returns FIRST_ROW plus the id for a long option, which no letter can equal. */
enum {
	FIRST_ROW = 256
};

static void add_value(struct options *options, enum option_id id, const char *value, char *origin)
{
	if (!options->values[id])
		options->values[id] = g_ptr_array_new_null_terminated(1, g_free, TRUE);
	g_ptr_array_add(options->values[id], g_strdup(value ? value : ""));
	g_free(options->origins[id]);
	options->origins[id] = origin;
}

static enum option_id row_of(int found, enum option_scope scope)
{
	enum option_id id = 0;
	while (id < OPTION_COUNT &&
	       !(rows[id].scopes & scope && (found == FIRST_ROW + (int)id || found == rows[id].letter)))
		id++;
	return id;
}

static int fail_unknown_option(const struct options *options, char **argv, struct error *error)
{
	/* In the middle of grouped letters such as -xy, optind has not yet moved on. */
	char letter[] = { '-', (char)optopt, '\0' };
	bool follows_file = options->scope == FOR_RUN && options->operands[0];
	return fail(error, ERROR_INVALID, "unknown option %s; %ssee `sandlot %s --help`",
		    optopt && optopt < FIRST_ROW ? letter : argv[optind - 1],
		    follows_file ? "if it is the program's, put -- before it; " : "", argv[0]);
}

static int parse_flags(struct options *options, int argc, char **argv, struct error *error)
{
	/* "-" returns operands in their order; ":" tells a missing value from an unknown option. */
	g_autoptr(GString) letters = g_string_new("-:");
	struct option known[OPTION_COUNT + 1] = { 0 };
	for (int id = 0, count = 0; id < OPTION_COUNT; id++) {
		if (!(rows[id].scopes & options->scope))
			continue;
		known[count++] =
			(struct option){ rows[id].name, rows[id].argument != NULL, NULL, FIRST_ROW + id };
		if (rows[id].letter)
			g_string_append_printf(letters, "%c%s", rows[id].letter,
					       rows[id].argument ? ":" : "");
	}

	int count = 0;
	optind = 0;
	for (int found; (found = getopt_long(argc, argv, letters->str, known, NULL)) != -1;) {
		enum option_id id = row_of(found, options->scope);
		if (found == 1)
			options->operands[count++] = optarg;
		else if (found == ':')
			return fail(error, ERROR_INVALID, "%s needs a value", argv[optind - 1]);
		else if (id == OPTION_COUNT)
			return fail_unknown_option(options, argv, error);
		else
			add_value(options, id, optarg, g_strconcat("--", rows[id].name, NULL));
		/* What follows a program's name is the program's. */
		if (found == 1 && options->scope == FOR_EXEC)
			break;
	}
	options->operands_before_dashes = count;
	memcpy(options->operands + count, argv + optind, sizeof(*argv) * (size_t)(argc - optind));
	return 0;
}

static bool lacks_setting(const struct options *options, enum option_id id)
{
	return rows[id].is_setting && rows[id].scopes & options->scope && !options->values[id];
}

static void read_variables(struct options *options)
{
	for (enum option_id id = 0; id < OPTION_COUNT; id++) {
		if (!lacks_setting(options, id))
			continue;
		g_autofree char *upper = g_strdelimit(g_ascii_strup(rows[id].name, -1), "-", '_');
		g_autofree char *name = g_strconcat("SANDLOT_", upper, NULL);
		const char *value = getenv(name);
		if (value && value[0])
			add_value(options, id, value, g_steal_pointer(&name));
	}
}

static int add_ini_setting(const char *path, const char *key, const char *value, void *user,
			   struct error *error)
{
	struct options *options = user;
	for (enum option_id id = 0; id < OPTION_COUNT; id++) {
		if (!rows[id].is_setting || !g_str_equal(key, rows[id].name))
			continue;
		if (value[0] && lacks_setting(options, id))
			add_value(options, id, value, g_strdup_printf("%s: %s", path, key));
		return 0;
	}
	return fail(error, ERROR_INVALID, "%s: unknown setting \"%s\"", path, key);
}

int options_parse(struct options *options, enum option_scope scope, int argc, char **argv,
		  struct error *error)
{
	*options = (struct options){ .command = argv[0],
				     .scope = scope,
				     .operands = g_new0(char *, (size_t)argc + 1) };
	if (parse_flags(options, argc, argv, error) < 0)
		return -1;
	if (options->values[OPTION_HELP])
		return 0;
	read_variables(options);
	return ini_read(add_ini_setting, options, error);
}

void options_clear(struct options *options)
{
	for (enum option_id id = 0; id < OPTION_COUNT; id++) {
		g_clear_pointer(&options->values[id], g_ptr_array_unref);
		g_free(options->origins[id]);
	}
	g_free(options->operands);
}

int options_expect_operands(const struct options *options, unsigned least, unsigned most, struct error *error)
{
	unsigned count = g_strv_length(options->operands);
	if (count > most)
		return fail(error, ERROR_INVALID, "unexpected \"%s\"; see `sandlot %s --help`",
			    options->operands[most], options->command);
	if (count < least)
		return fail(error, ERROR_INVALID, "too few arguments; see `sandlot %s --help`",
			    options->command);
	return 0;
}

const char *option_value(const struct options *options, enum option_id id)
{
	const GPtrArray *values = options->values[id];
	return values ? values->pdata[values->len - 1] : NULL;
}

const char *const *option_values(const struct options *options, enum option_id id)
{
	static const char *const none[] = { NULL };
	return options->values[id] ? (const char *const *)options->values[id]->pdata : none;
}

char **option_list(const struct options *options, enum option_id id)
{
	g_autofree char *joined = g_strjoinv(",", (char **)option_values(options, id));
	g_auto(GStrv) items = g_strsplit_set(joined, ", \t", -1);
	g_autoptr(GStrvBuilder) list = g_strv_builder_new();
	for (char **item = items; *item; item++)
		if (**item)
			g_strv_builder_add(list, *item);
	return g_strv_builder_end(list);
}

int option_blame(const struct options *options, enum option_id id, const char *value, struct error *error)
{
	error->kind = ERROR_INVALID;
	return fail_context(error, "%s %.200s", options->origins[id], value);
}

static int fail_expected(const struct options *options, enum option_id id, const char *expected,
			 struct error *error)
{
	error_set(error, ERROR_INVALID, "expected %s", expected);
	return option_blame(options, id, option_value(options, id), error);
}

/* Returns what follows the number, or NULL if there is none. */
static const char *scan_number(const char *text, double *number)
{
	char *end = NULL;
	*number = g_ascii_strtod(text, &end);
	return end != text && isfinite(*number) ? end : NULL;
}

int option_number(const struct options *options, enum option_id id, double *number, struct error *error)
{
	const char *text = option_value(options, id);
	const char *rest = text ? scan_number(text, number) : "";
	return rest && !rest[0] ? 0 : fail_expected(options, id, "a number", error);
}

int option_count(const struct options *options, enum option_id id, unsigned least, unsigned most,
		 unsigned *count, struct error *error)
{
	const char *text = option_value(options, id);
	guint64 number = *count;
	if (text && !g_ascii_string_to_unsigned(text, 10, least, most, &number, NULL)) {
		g_autofree char *expected = g_strdup_printf("a whole number from %u to %u", least, most);
		return fail_expected(options, id, expected, error);
	}
	*count = (unsigned)number;
	return 0;
}

int option_switch(const struct options *options, enum option_id id, bool *on, struct error *error)
{
	static const char *const words[] = { "off", "on", "no", "yes", "false", "true", "0", "1" };
	const char *text = option_value(options, id);
	for (size_t i = 0; text && i < G_N_ELEMENTS(words); i++)
		if (g_ascii_strcasecmp(text, words[i]) == 0) {
			*on = i % 2;
			return 0;
		}
	return text ? fail_expected(options, id, "on or off", error) : 0;
}

int option_megabytes(const struct options *options, enum option_id id, double *megabytes, struct error *error)
{
	static const char units[] = "KMGT";
	const char *text = option_value(options, id);
	const char *rest = text ? scan_number(text, megabytes) : "";
	if (rest && !rest[0])
		return 0;

	rest = rest ? rest + strspn(rest, " ") : "";
	const char *unit = rest[0] ? strchr(units, g_ascii_toupper(rest[0])) : NULL;
	if (!unit ||
	    (rest[1] && g_ascii_strcasecmp(rest + 1, "b") != 0 && g_ascii_strcasecmp(rest + 1, "ib") != 0))
		return fail_expected(options, id, "a size such as 512M or 2G", error);
	*megabytes = *megabytes * (double)(1ULL << 10 * (unit - units)) / 1024;
	return 0;
}

void options_print_help(enum option_scope scope)
{
	bool has_settings = false;
	puts("Options:");
	for (const struct option_row *row = rows; row < rows + OPTION_COUNT; row++) {
		if (!(row->scopes & scope))
			continue;
		g_autofree char *form = g_strconcat("--", row->name, " ", row->argument, NULL);
		printf("  %c%c%c %-24s %c %s\n", row->letter ? '-' : ' ', row->letter ? row->letter : ' ',
		       row->letter ? ',' : ' ', form, row->is_setting ? '*' : ' ', row->help);
		has_settings |= row->is_setting;
	}
	if (has_settings)
		puts("\n* Also a setting: SANDLOT_STATE_DIR in the environment, say, or state-dir under [sandlot] in\n"
		     "  ~/.config/sandlot/sandlot.ini.");
}
