/* What a model is told about its sandbox, made from the settings in force. It starts no sandbox. */
#pragma once

#include "api/mcp/mcp.h"

/* An object of phrases: languages, cell_languages, limits, network, ports, timeout and workspace. */
json_t *mcp_facts_of(const struct mcp_server *server, const struct sandbox_spec *spec);

/* Those of the tenant's default sandbox. */
json_t *mcp_facts(const struct mcp_server *server, uint64_t tenant);

/* A JSON string: @text with each {name} replaced by that fact. */
json_t *mcp_expand_placeholders(const char *text, json_t *facts);

json_t *mcp_instructions(const struct mcp_server *server, uint64_t tenant);
