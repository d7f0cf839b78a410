/* `sandlot mcp`: the MCP door on stdio, with an engine of its own and no server. */
#include "cli/server/mcp.h"

#include "api/mcp/project_lock.h"
#include "base/cleanup.h"
#include "cli/common/lines.h"
#include "cli/common/print.h"
#include "cli/server/commands.h"
#include "cli/server/memory.h"
#include "sandbox/services/slots.h"
#include "util/log.h"

#define NO_PROJECT "none"

enum {
	FOLDER_DIGEST_DIGITS = 16,
	MAX_TIMEOUT_S = 86400
};

struct stdio_server {
	struct setup setup;
	struct mcp_server server;
	struct engine *engine;
	char *sandbox_id;
};

static void stdio_server_clear(struct stdio_server *state)
{
	registry_close(state->server.registry);
	engine_close(state->engine, true);
	project_lock_close(state->server.project_lock);
	g_free(state->sandbox_id);
	setup_clear(&state->setup);
}

/* A project's folder need not exist any more, since its files may be wanted after it has moved. */
static char *canonical_path(const char *path)
{
	cleanup_free char *real = realpath(path, NULL);
	return real ? g_strdup(real) : g_canonicalize_filename(path, NULL);
}

/*
 * Each project and image has files of its own, so that what code plants in one does not run in another. The
 * id names their folder: if its derivation changes, stored files are no longer found.
 */
static char *choose_sandbox_id(const struct options *options, const char *image)
{
	const char *workspace = option_value(options, OPTION_WORKSPACE);
	const char *project = option_value(options, OPTION_PROJECT) ?: (workspace ? NO_PROJECT : ".");
	g_autofree char *workspace_path = workspace ? canonical_path(workspace) : NULL;
	g_autofree char *project_path = g_str_equal(project, NO_PROJECT) ? NULL : canonical_path(project);
	g_autofree char *owner =
		g_strconcat(image ?: "", workspace_path ?: "", project_path ? "\n" : "", project_path, NULL);
	g_autofree char *digest =
		owner[0] ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, owner, -1) : NULL;
	return g_strdup_printf("mcp%.*s", FOLDER_DIGEST_DIGITS, digest ? digest : "");
}

static int configure(struct stdio_server *state, const struct options *options, struct error *error)
{
	if (options->operands[0])
		return fail(error, ERROR_INVALID, "unexpected \"%s\"; see `sandlot mcp --help`",
			    options->operands[0]);
	if (log_set_level("warning", error) < 0 || setup_from_options(&state->setup, options, error) < 0 ||
	    memory_configure(options, error) < 0)
		return -1;
	state->setup.config.start_warm = true;
	state->sandbox_id = choose_sandbox_id(options, state->setup.spec.image);
	state->server.slot_base = SLOT_DEFAULT_BASE;
	if (option_count(options, OPTION_SLOT_BASE, SLOT_LEAST_BASE, SLOT_MOST_BASE, &state->server.slot_base,
			 error) < 0)
		return -1;
	return mcp_from_options(&state->server, &state->setup, options, error);
}

int mcp_from_options(struct mcp_server *server, const struct setup *setup, const struct options *options,
		     struct error *error)
{
	server->config = &setup->config;
	server->spec = &setup->spec;
	server->timeout_s = MCP_DEFAULT_TIMEOUT_S;
	if (option_count(options, OPTION_TOOL_TIMEOUT, 0, MAX_TIMEOUT_S, &server->timeout_s, error) < 0 ||
	    option_switch(options, OPTION_STRUCTURED_CONTENT, &server->sends_structured_content, error) < 0)
		return -1;
	g_autofree char *names = g_strjoinv(",", (char **)option_values(options, OPTION_TOOLS));
	return mcp_choose_tools(names, &server->tools, error) < 0
		       ? option_blame(options, OPTION_TOOLS, names, error)
		       : 0;
}

/*
 * Put off until a request needs a sandbox, since a client may start this program only to list its tools. If
 * this fails, every tool reports the failure to the model.
 */
static void open_engine(void *user)
{
	struct stdio_server *state = user;
	struct mcp_server *server = &state->server;
	struct registry_config config = { .defaults = &state->setup.spec, .shared_id = state->sandbox_id };
	state->engine = engine_open(&state->setup.config, &server->failure);
	if (state->engine)
		server->project_lock =
			project_lock_open(state->engine->state_dir, state->sandbox_id, &server->failure);
	if (server->project_lock)
		server->registry = registry_open(state->engine, &config, &server->failure);
	if (!server->registry)
		say("%s", server->failure.message);
}

static int mcp_main(const struct options *options, struct error *error)
{
	cleanup_with(stdio_server_clear) struct stdio_server state = { 0 };
	if (configure(&state, options, error) < 0)
		return -1;
	if (isatty(STDIN_FILENO))
		say("waiting for MCP messages; an MCP client should start this. See `sandlot mcp --help`");

	struct mcp_stdio *stdio = mcp_stdio_new(&state.server, STDOUT_FILENO, open_engine, &state);
	g_autofree struct line_reader *reader = g_new0(struct line_reader, 1);
	reader->fd = STDIN_FILENO;
	reader->on_idle = memory_trim;
	enum line_kind kind;
	do {
		/* A new buffer for each line, or the memory of the longest line would be kept. */
		g_autoptr(GString) line = g_string_new(NULL);
		kind = line_read(reader, line, REQUEST_MAX_BYTES, error);
		if (kind == LINE_TOO_LONG)
			mcp_stdio_refuse_long_line(stdio, line->str, line->len);
		else if (kind == LINE_READ)
			mcp_stdio_handle_line(stdio, line->str, line->len);
	} while (kind > LINE_NONE);
	mcp_stdio_finish(stdio);
	return kind == LINE_FAILED ? -1 : 0;
}

const struct command mcp_command = {
	.name = "mcp",
	.scope = FOR_MCP,
	.help = "Usage: sandlot mcp [OPTIONS]\n\n"
		"Gives an MCP client a sandbox, over stdio. In the client's settings:\n\n"
		"  {\"mcpServers\": {\"sandlot\": {\"command\": \"sandlot\", \"args\": [\"mcp\"]}}}\n\n"
		"Each project's files and installed packages are kept in the state directory, by default\n"
		"~/.local/state/sandlot.\n",
	.run = mcp_main,
};
