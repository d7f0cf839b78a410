/* What a model is told about its sandbox, made from the settings in force. Nothing here starts a sandbox. */
#pragma once

#include "api/mcp/mcp.h"

/*
 * Returns an object with a phrase for each placeholder: system, languages, cell_languages, workdir, limits,
 * network, ports, timeout and folders.
 */
json_t *mcp_facts_of(const struct mcp_server *server, const struct sandbox_spec *spec);

/* The phrases for the tenant's default sandbox, which need not exist yet. */
json_t *mcp_facts(const struct mcp_server *server, uint64_t tenant);

/* A JSON string: @text with each {name} replaced by that fact. */
json_t *mcp_expand_placeholders(const char *text, json_t *facts);

json_t *mcp_instructions(const struct mcp_server *server, uint64_t tenant);
