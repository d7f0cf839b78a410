/*
 * An HTTP GET on a sandbox's behalf. It is made from inside, so each hop meets the same walls as the
 * sandbox's own code, and the host connects to nothing. A host port that the sandbox serves stands for its
 * port inside.
 */
#pragma once

#include "egress/remedy.h"
#include "sandbox/core/use.h"

struct fetch {
	const char *url;
	unsigned limit_bytes; /* of the body; the rest is left out. At most 128 KiB */
	int64_t timeout_ms;
	int cancel_fd; /* as a run's hangup_fd */
	enum door door;
};

/* Returns {url, status, content_type, text, truncated}, where `text` is null for a binary type; or NULL. */
json_t *sandbox_use_fetch(const struct sandbox_use *use, const struct fetch *fetch, struct error *error);
