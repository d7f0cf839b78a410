/* The options that choose and configure back ends. */
#pragma once

#include "cli/common/options.h"
#include "engine/supply/engine.h"

/* Reads --backends, and the settings of the remote ones that it lists. Strings are kept in @strings. */
int backends_from_options(struct engine_config *config, GStringChunk *strings, const struct options *options,
			  struct error *error);

/* Whether --backends lists a remote back end, which only sandlot-http has. */
bool backends_need_http(const struct options *options);
