/*
 * A box view is a live box together with its sandbox's spec and the engine's settings: all that a run or a
 * file operation needs. It owns nothing.
 */
#pragma once

#include "backend/backend.h"
#include "engine/model/spec.h"

struct run;

/* The operator's language model. Its strings stay on the host. */
struct model {
	const char *url;  /* NULL if there is none */
	const char *name; /* may be NULL, as may @key */
	const char *key;
	int (*execute_task)(struct run *run, void *user, struct error *error); /* engine/agent/agent.h */
};

/* The engine's settings for running code, which are the same for all its sandboxes. */
struct run_settings {
	const char *python;    /* its path in the sandbox, or NULL if there is none */
	const char *path_head; /* a folder to put first on the PATH, or NULL */
	char **installable;    /* the packages that `install_missing` may install; NULL for any */
	struct model model;
	/* Whether to use the warm parents, and the number of cores that their libraries were loaded for. */
	bool start_warm;
	unsigned warm_cores;
};

struct box_view {
	struct box *box;
	const struct sandbox_spec *spec;
	const struct run_settings *run_settings;
	uint64_t tenant; /* the box's owner; 0 on the command line */
};

/* The environment of a sandbox with these limits, before its own variables and a run's. */
char **base_environment(const struct run_settings *run_settings, const struct limits *limits);

/* The command that starts Python, or NULL if the host root has none. */
const char *box_python(const struct box_view *view);

bool box_has_program(const struct box_view *view, const char *name);

/* The user that everything in the box runs as. */
const char *box_user(const struct box_view *view);
uint32_t box_uid(const struct box_view *view);

/* The whole environment of a process. @overrides may be NULL. */
char **box_environment(const struct box_view *view, char **overrides);

/*
 * Makes a caller's path absolute. It starts at the sandbox's `workdir`, which NULL stands for. If that is the
 * workspace, it loses a leading "workspace/" unless such a folder exists. "~" is the home directory.
 */
char *box_resolve_path(const struct box_view *view, const char *path);

/*
 * Opens, on the host, the folder whose files count as a run's outputs; or returns -1. Treat its content as
 * hostile.
 *
 * The folder is the workspace, and *@workdir is NULL, unless the sandbox starts in its image's WORKDIR. Then
 * *@workdir is that path, valid as long as the box is, and the caller must skip any mount in the folder.
 */
int box_open_outputs(const struct box_view *view, const char **workdir);
