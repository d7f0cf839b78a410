/* What the files of the E2B door share. */
#pragma once

#include "engine/box/files/files.h"
#include "sandbox/contexts/contexts.h"
#include "sandbox/processes/background.h"
#include "server/api.h"
#include "server/serving.h"

#define E2B_SANDBOX_HEADER "E2b-Sandbox-Id"

enum {
	E2B_BODY_BYTES = 4 << 20, /* the limit on JSON that carries no code or input */
	E2B_STATUS_GONE = 502,
	E2B_PAGE_SIZE = 100,
	E2B_DEFAULT_TIMEOUT_MS = 300000,
	E2B_MAX_TIMEOUT_S = 10 * 365 * 24 * 3600,
};

/* e2b.c */

/* {code, message} */
json_t *e2b_error_to_json(int status, const struct error *error);
void e2b_reply_error(struct http_call *call, int status, const struct error *error);

/* As e2b_reply_error, but if the call's sandbox has gone, the reply says that instead. */
void e2b_reply_sandbox_error(struct http_call *call, int status, const struct error *error);

/* As fields_read, but a key that @fields lacks is ignored, as in protobuf's JSON. */
int e2b_read(const json_t *object, const struct field *fields, void *base, struct error *error);
int e2b_read_body(struct http_call *call, const struct field *fields, void *base, struct error *error);

/* Leaves *@number alone if the parameter is absent. */
int e2b_query_number(const struct http_call *call, const char *name, int64_t least, int64_t most,
		     int64_t *number, struct error *error);

/* Adds the variables by which E2B's programs know that they are in a sandbox. */
char **e2b_mark_environment(char **variables, const struct sandbox *sandbox);

/* access.c */

/*
 * The caller frees each. The access token admits calls to the daemon and the interpreter; the traffic token,
 * to ports and /contexts.
 */
char *e2b_access_token(const struct http_call *call, const char *id);
char *e2b_traffic_token(const struct http_call *call, const char *id);

/* In the control plane: the caller's sandbox that the path's {id} names, for `cleanup_sandbox`; or NULL. */
struct sandbox *e2b_named_sandbox(struct http_call *call, struct error *error);

/* In the daemon and the interpreter: the sandbox that the call was admitted to, valid for the whole call. */
struct sandbox *e2b_sandbox(const struct http_call *call);

/* Begins a use of that sandbox, for `cleanup_sandbox_use`. Fails if the call asks to run as another user. */
int e2b_use_sandbox(struct http_call *call, struct sandbox_use *use, struct error *error);

/*
 * Whether the call's sandbox is killed, expired or paused. A stream must then break off, which makes the SDK
 * ask for the sandbox's health.
 */
bool e2b_sandbox_has_gone(const struct http_call *call);

/* settings.c */

/*
 * Reads seconds into int64_t milliseconds, for a `lifetime`. To E2B 0 means at once, but to us it means
 * never, so it becomes 1 ms.
 */
field_reader e2b_read_timeout;

int e2b_read_new_sandbox(json_t *body, struct registry *registry, uint64_t tenant, struct sandbox_spec *spec,
			 struct error *error);
bool e2b_is_default_template(const char *template);

/* The changes, for sandbox_update, that give @sandbox the network that @body describes; or NULL. */
json_t *e2b_read_network_update(json_t *body, struct registry *registry, struct sandbox *sandbox,
				struct error *error);

/* describe.c */

/*
 * The template's name. The settings that E2B's client gave at creation are kept under E2B_ANNOTATION in the
 * spec's `annotations`.
 */
const char *e2b_template_of(const struct sandbox_spec *spec);

/* A sandbox as an item of E2B's list. */
json_t *e2b_describe(const struct http_call *call, const struct sandbox *sandbox,
		     const struct sandbox_status *status);

/* As e2b_describe, with the sandbox's domain, tokens, network and volumes. */
json_t *e2b_describe_in_full(const struct http_call *call, struct sandbox *sandbox);

/* listing.c. @next is the following page's token, or 0. */
int e2b_reply_page(struct http_call *call, json_t *items, int64_t next, struct error *error);

/* filesystem.c */

json_t *e2b_entry_to_json(const struct box_view *view, const struct file_entry *entry);

/*
 * An upload's metadata is kept in extended attributes with this prefix, as programs in E2B's sandboxes
 * expect.
 */
#define E2B_ATTRIBUTES USER_ATTRIBUTES "e2b."

/* processes.c */

/* The newest process that the message's `process` selects, running or ended; or NULL. */
struct background *e2b_find_process(struct http_call *call, const json_t *message, struct error *error);

/* From {"size": {"cols", "rows"}}. */
int e2b_read_terminal(const json_t *terminal, struct winsize *size, struct error *error);

/* contexts.c */

/* The engine's name for a context's id. It points into @id. */
struct context_name e2b_context_name(const char *id);

/* results.c */

/* The line of /execute for a `display`, `value` or `chart` event; NULL for any other. */
json_t *e2b_result_line(const json_t *event);

/* A sentence, for the caller to free, if that line's `data` is only the start of a DataFrame; else NULL. */
char *e2b_result_notice(const json_t *event);

/* The `error` line of a cell that failed; else NULL. */
json_t *e2b_error_line(const struct run_result *result);
