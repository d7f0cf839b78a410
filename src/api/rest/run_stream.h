/* A foreground run as server-sent events: `start`, then `stdout`, `stderr` and rich events, `result` last. */
#pragma once

#include "api/rest/rest.h"

struct run_stream {
	struct http_call *call;
	bool begun;
	bool broken;
	GString *held[2]; /* of each stream, the start of a character whose rest is still to come */
};

/* Nothing is sent before the code starts, so a request that is refused still gets its own status. */
void run_stream_attach(struct run_stream *stream, struct http_call *call, struct run_io *io);

/* With @result NULL, the run failed with @error. */
int run_stream_finish(struct run_stream *stream, const struct run_result *result, struct error *error);

void run_stream_clear(struct run_stream *stream);
