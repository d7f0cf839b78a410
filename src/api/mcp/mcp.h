/* The MCP door, on stdio and on HTTP. docs/mcp.md describes its tools. */
#pragma once

#include "sandbox/core/use.h"
#include "server/api.h"

/* Clients commonly give up on a call after 60 s. Starting a sandbox and stopping a run take time too. */
enum {
	MCP_DEFAULT_TIMEOUT_S = 50
};

/* The settings and state that both transports serve from. It borrows all that it points to. */
struct mcp_server {
	const struct engine_config *config;
	const struct sandbox_spec *spec; /* of a default sandbox that has yet to be made */
	uint32_t tools;                  /* from mcp_choose_tools */
	uint32_t slot_base;              /* on stdio */
	unsigned timeout_s;              /* of a call that gives none; 0 for no limit */
	/* Claude Code and Codex give a model the structured content, if there is any, instead of the text. */
	bool sends_structured_content;

	/* On stdio, NULL until the first tool call. If it is NULL after that, @failure says why. */
	struct registry *registry;
	struct error failure;
	struct project_lock *project_lock; /* on stdio, once there is a registry */

	/* Both NULL on stdio. */
	struct mcp_session_table *sessions;
	const struct serving *serving;
};

/*
 * Sets a bit in *@tools for each tool chosen. @names lists families and tools, with commas between; NULL
 * stands for all.
 */
int mcp_choose_tools(const char *names, uint32_t *tools, struct error *error);

/* Begins a use of the sandbox with the id or name @name; with NULL, of the default sandbox. */
int mcp_use_sandbox(const struct mcp_server *server, uint64_t tenant, const char *name,
		    struct sandbox_use *use, struct error *error);

/* The host port of slot 0; or 0 while no port is to be published on the host. */
uint32_t mcp_slot_base(const struct mcp_server *server);

/* The HTTP transport. Its context is a `struct api` whose @mcp is set. */
extern const struct http_door mcp_door;

struct mcp_stdio;

/* @prepare is called once, before the first message that needs a sandbox and before any thread starts. */
struct mcp_stdio *mcp_stdio_new(const struct mcp_server *server, int output_fd, void (*prepare)(void *user),
				void *user);

/* Call these from one thread only. They do not wait for a tool to finish. */
void mcp_stdio_handle_line(struct mcp_stdio *stdio, const char *line, size_t size);
void mcp_stdio_refuse_long_line(struct mcp_stdio *stdio, const char *start, size_t size);

/* Gives calls under way a moment to end, cancels the rest, and frees @stdio. */
void mcp_stdio_finish(struct mcp_stdio *stdio);
