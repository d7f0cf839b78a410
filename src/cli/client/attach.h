/*
 * A run in a server's sandbox, whose input, output and signals go through a `struct run_io` as a local run's
 * do.
 */
#pragma once

#include "cli/client/rest_client.h"
#include "engine/model/request.h"
#include "engine/run/relay.h"

/* Returns the result, as the server gave it. Of @io's callbacks, only on_output is called. */
json_t *attach_run(const struct rest_client *client, const struct run_request *request,
		   const struct run_io *io, struct error *error);
