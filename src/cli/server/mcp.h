/* The MCP options that `sandlot mcp` and `sandlot server` share. */
#pragma once

#include "api/mcp/mcp.h"
#include "cli/common/setup.h"

/* @setup must outlive @server. */
int mcp_from_options(struct mcp_server *server, const struct setup *setup, const struct options *options,
		     struct error *error);
