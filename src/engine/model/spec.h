/* A sandbox's settings, as a caller gives them and as the store keeps them. */
#pragma once

#include "base/resource_limits.h"
#include "egress/policy.h"
#include "engine/model/language.h"
#include "util/fields.h"

/* The longest lifetime or idle timeout: ten years. */
enum {
	SPEC_LONGEST_TERM_S = 10 * 365 * 24 * 3600
};

/* What becomes of a long-lived sandbox when its lifetime ends. */
enum expiry {
	EXPIRY_DELETE,
	EXPIRY_STOP,
	EXPIRY_PAUSE,
	EXPIRY_COUNT
};

/* Owns all that it points to. */
struct sandbox_spec {
	const struct language *language; /* of code that names none */
	char *image;                     /* the name of an OCI image; or NULL for the host root */
	char **env;                      /* NAME=VALUE; or NULL */
	json_t *labels;                  /* or NULL */
	struct limits limits;
	enum network_mode network;
	char **allow;            /* or NULL */
	bool package_indexes;    /* it can reach the package indexes, unless it has no network */
	bool public;             /* its previews need no token */
	char *workdir;           /* where runs and relative paths start; NULL for the workspace */
	bool workdir_is_default; /* set by a door, so an image's WORKDIR overrides it. Not stored */
	json_t *annotations;     /* a door's or a caller's own data, opaque here; or NULL */
	char *snapshot;          /* the id or name of the snapshot that its files come from; or NULL */
	json_t *volumes;         /* as read_volume_mounts leaves it; or NULL */
	int64_t idle_timeout_ms; /* 0 for none */
	int64_t lifetime_ms;     /* 0 for none */
	enum expiry on_expiry;
	bool auto_resume; /* using it while it is paused resumes it */
	/* How long it may stay stopped and unchanged before it is deleted; 0 for ever. */
	int64_t stopped_lifetime_ms;
	bool pauses_when_idle; /* instead of stopping */
	bool ephemeral;        /* stopping deletes it */
};

extern const struct sandbox_spec sandbox_spec_defaults;
extern const struct field sandbox_spec_fields[];

struct sandbox_spec sandbox_spec_copy(const struct sandbox_spec *spec);
void sandbox_spec_clear(struct sandbox_spec *spec);
#define cleanup_spec __attribute__((cleanup(sandbox_spec_clear)))

const char *sandbox_spec_workdir(const struct sandbox_spec *spec);

/* From NAME=VALUE strings, or NULL, to an object. */
json_t *environment_to_json(char **variables);

/* As sandbox_spec_fields would read it back. */
json_t *sandbox_spec_to_json(const struct sandbox_spec *spec);
