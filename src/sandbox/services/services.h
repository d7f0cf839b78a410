/*
 * A service is a background process that listens on a port, and is started again if it dies after it has
 * answered. While a sandbox has one on a slot port it holds a slot (slots.h). Services end with the sandbox's
 * instance. Any thread may call.
 *
 * A service is described as {id, port, state, restarts, process, slot, host_port, url}. `process` is the id
 * of its latest background process, which has its output. `state` is "starting", "running", "restarting" or
 * "failed". The last three fields are null unless the port is published on the host's loopback.
 */
#pragma once

#include "engine/model/request.h"
#include "engine/supply/attempt_log.h"
#include "sandbox/core/use.h"
#include "sandbox/services/slots.h"

struct service_options {
	uint32_t port;            /* 0 for the first slot port that is free */
	int64_t start_timeout_ms; /* for the port to answer; 0 for the default */
	uint32_t slot_base;       /* 0 to publish nothing on the host's loopback */
	int cancel_fd;            /* gives up the start on POLLRDHUP; 0 for none */
};

/* `port` and `start_timeout`. */
extern const struct field service_option_fields[];

/*
 * Starts @request with PORT in its environment, and returns the description once the port answers. If it
 * exits first or never listens, nothing is left running and the error ends with the last of its output. Takes
 * over the contents of @request, leaving it cleared.
 */
json_t *service_start(const struct sandbox_use *use, struct run_request *request,
		      const struct service_options *options, struct error *error);

/*
 * Starts again in @use's instance, under the same ids, the services that ended with the instance of @ended.
 * @attempts gets a notice for each that does not start.
 */
void services_carry_over(const struct sandbox_use *ended, const struct sandbox_use *use,
			 struct attempt_log *attempts);

/* An array of descriptions, oldest first. */
json_t *services_list(const struct sandbox_use *use);

json_t *service_describe(const struct sandbox_use *use, const char *id, struct error *error);

/* The last of what the service has written, both streams in order and across restarts, as a JSON string. */
json_t *service_logs(const struct sandbox_use *use, const char *id, struct error *error);

/* Returns once its processes are gone and, if it was the last to need the slot, the slot is free. */
int service_stop(const struct sandbox_use *use, const char *id, struct error *error);
