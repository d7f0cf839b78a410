/* What the files of the Daytona door share. Each handler has a row in door.c, and a line in routes.h. */
#pragma once

#include "api/daytona/routes.h"
#include "server/api.h"

#define DAYTONA_PREFIX "/api"
#define DAYTONA_TOOLBOX DAYTONA_PREFIX "/toolbox"
#define DAYTONA_LANGUAGE_LABEL "code-toolbox-language"
#define DAYTONA_DEFAULT_SNAPSHOT "default" /* as an image's name, the server's default image */
#define DAYTONA_ORGANIZATION "sandlot"

/* The keys that this door keeps in a sandbox's `annotations`. */
#define ANNOTATION_ARCHIVED "daytona.archived"
#define ANNOTATION_ARCHIVE_MINUTES "daytona.auto_archive_interval"
#define ANNOTATION_KEY_SALT "daytona.signing_salt"
#define ANNOTATION_SNAPSHOT "daytona.snapshot"
#define ANNOTATION_TARGET "daytona.target"

enum {
	DAYTONA_SMALL_BODY_BYTES = 4 << 20,
	DAYTONA_MAX_TIMEOUT_S = 31536000,
};

/* daytona.c */

/* The caller's sandbox that the path's {id} names, by id or name, for `cleanup_sandbox`; or NULL. */
struct sandbox *daytona_sandbox(struct http_call *call, struct error *error);
int daytona_use_sandbox(struct http_call *call, struct sandbox_use *use, struct error *error);

/* Reads the JSON body into @base. */
int daytona_read_body(struct http_call *call, const struct field *fields, void *base, struct error *error);

/*
 * Returns the JSON body less its `name`, which is optional and goes to *@name for the caller to free; or
 * NULL.
 */
json_t *daytona_read_named(struct http_call *call, char **name, struct error *error);

/* For a field that is accepted and has no effect. */
field_reader daytona_ignore_field;

/* Returns the query parameter @name; or NULL, with @error set, if it is absent or empty. */
const char *daytona_required_query(const struct http_call *call, const char *name, struct error *error);

/* Fails, naming the field, unless @value was given. */
int daytona_require(const void *value, const char *name, struct error *error);

/* Leaves *@number alone if @text is NULL. */
int daytona_parse_number(const char *text, const char *name, int64_t least, int64_t most, int64_t *number,
			 struct error *error);

/* The SDKs choose an exception by the status, and a narrower one by @code, which may be NULL. */
json_t *daytona_error_body(const struct http_call *call, int status, const char *code, const char *message);
int daytona_reply_error(struct http_call *call, int status, const char *code, struct error *error);

/* Sets @error to say that Sandlot has no @feature. Returns -1. */
int daytona_unsupported(const char *feature, struct error *error);

/* The exit code as a shell would report it; -1 if the code never ran. */
int daytona_exit_code(const struct run_result *result);

/* Whether @name is the one user that the sandbox runs as. "daytona" stands for any user but root. */
bool daytona_is_user(const struct box_view *view, const char *name);

/* sandboxes.c: a new sandbox, from Daytona's fields for one. @name may be NULL. */
struct sandbox *daytona_new_sandbox(struct http_call *call, const char *name, json_t *given,
				    struct error *error);

/* snapshots.c: as snapshot_describe, but it also knows the default one, which has `general` set. */
json_t *daytona_find_snapshot(const struct http_call *call, const char *name, struct error *error);

/* images.c. daytona_build_image returns the image's name, which the caller frees; or NULL. */
int daytona_fetch_image(const struct http_call *call, const char *name, struct error *error);
char *daytona_build_image(const struct http_call *call, const char *dockerfile, struct error *error);

/* The name of the user that @image runs as. @image is NULL for the host root. */
json_t *daytona_image_user(const struct http_call *call, const char *image);

/* The image that a new sandbox's fields name, which the caller frees; NULL if they name none. */
char *daytona_requested_image(const json_t *given);

/* describe.c: a sandbox as Daytona shows it. */
json_t *daytona_describe(const struct http_call *call, struct sandbox *sandbox);

/* The base URL of the "toolbox", the routes that work inside a sandbox. The caller frees it. */
char *daytona_toolbox_url(const struct http_call *call);

/* The spec's allow rules for host names if @of_names, else for addresses, joined by commas; NULL for none. */
json_t *daytona_allow_list(const struct sandbox_spec *spec, bool of_names);

/*
 * settings.c: adds to @changes the engine's fields for those of Daytona's in @given, on top of @current. One
 * that is unknown, or that cannot be honoured, is an error.
 */
int daytona_translate(const struct http_call *call, json_t *given, const struct sandbox_spec *current,
		      json_t *changes, struct error *error);

/* Sets one of a sandbox's annotations, taking over @value. */
int daytona_annotate(struct sandbox *sandbox, const char *name, json_t *value, struct error *error);

/* charts.c: Daytona's form of the engine's array of charts, which may be NULL. */
json_t *daytona_charts(const json_t *charts);

/* files.c: Daytona's error code for a failed file operation, or NULL if it has none. */
const char *daytona_file_error_code(const struct error *error);

/* signing.c: admits a request that has no key, by the signature or token in its URL. Fails with 401. */
bool daytona_is_signed(const struct http_call *call);
http_handler daytona_admit_signed;
