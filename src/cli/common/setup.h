/* Turning options into the engine's configuration, a sandbox's spec and a run's request. */
#pragma once

#include "cli/common/options.h"
#include "engine/supply/engine.h"

/* Owns what its config points to, so it must outlive the engine. */
struct setup {
	struct engine_config config;
	struct sandbox_spec spec;
	struct limits ceilings; /* the most that a server's callers may ask for */
	GStringChunk *strings;
};

/* @setup starts zeroed, and is to be cleared even if this fails. */
int setup_from_options(struct setup *setup, const struct options *options, struct error *error);
void setup_clear(struct setup *setup);
#define cleanup_setup __attribute__((cleanup(setup_clear)))

/* Where a server keeps its sandboxes and its first key. The caller frees it. */
char *server_state_dir(const struct options *options);

/* Where the sandbox sees a file of the host's, or NULL if it does not. The caller frees it. */
char *setup_path_inside(const struct setup *setup, const char *host_path);

/* Sets the fields of @request that options give: timeout, directory, expected files and recovery. */
int request_from_options(struct run_request *request, const struct options *options, struct error *error);
