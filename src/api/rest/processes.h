/* Starting a background process, which both processes.c and runs.c do. */
#pragma once

#include "api/rest/rest.h"
#include "sandbox/processes/background.h"

/* Starts @request in the path's sandbox, as background_start does, and replies with the process. */
int rest_start_process(struct http_call *call, struct run_request *request,
		       const struct background_options *options, struct error *error);
