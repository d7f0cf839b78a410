/*
 * The calls that differ between E2B and Daytona, and the HTTP helpers that both use. Each call fails with
 * ERROR_DENIED for a refused key, ERROR_INVALID or ERROR_NOT_FOUND for a refused request, and ERROR_BUSY,
 * ERROR_TIMEOUT or ERROR_UNAVAILABLE for an outage. Only the HTTP status and the transport decide which.
 */
#pragma once

#include "backend/kinds.h"
#include "http/client.h"

/* A sandbox whose owner stops renewing it is deleted by the service after this long. */
enum {
	REMOTE_TTL_S = 300
};

/* Where the far end keeps its own files, as runtime/remote/unpack.py has it. */
#define FAR_RUNTIME SANDBOX_CODE "/.sandlot"

/* One sandbox of a service. It owns its strings. */
struct remote_sandbox {
	const struct remote_account *account;
	int64_t timeout_ms;
	int cancel_fd; /* any call is cancelled once this is readable */

	char *name;            /* chosen by us, to find a sandbox whose id never came */
	bool may_have_orphans; /* a create reached the service, and failed or was not answered */
	int64_t requested_us;  /* when its creation was requested */
	char *id;              /* set as soon as it is known */
	json_t *far_settings;  /* what this service adds to the far end's settings; or NULL */
	char *url;             /* of the API inside it: envd, or the toolbox */
	char **headers;        /* for calls to @url */
	char *process;         /* the far end's id there; set before its first output is passed on */
	char *stderr_tail;     /* of the far end */
	struct http_session *http_session; /* for send() */
};

struct service_ops {
	const char *name;
	const char *variable; /* SANDLOT_E2B, to which _URL and _KEY are added */
	int (*create)(struct remote_sandbox *sandbox, bool open_network, struct error *error);
	int (*upload)(struct remote_sandbox *sandbox, const char *path, const GString *content,
		      struct error *error);
	/* Starts @command and passes its stdout to @sink until either ends. Always fails, with the cause. */
	int (*follow)(struct remote_sandbox *sandbox, const char *command, http_sink *sink, void *context,
		      struct error *error);
	/* Writes to the command's stdin, from another thread. Safe to retry: repeated lines are dropped. */
	int (*send)(struct remote_sandbox *sandbox, const char *lines, size_t size, struct error *error);
	/* Keeps the sandbox for REMOTE_TTL_S more, until *@end_us; lowers that if the service grants less. */
	int (*renew)(const struct remote_sandbox *sandbox, int64_t *end_us, struct error *error);
	/* Deletes the sandbox, and any orphan that a failed create may have made. */
	int (*destroy)(struct remote_sandbox *sandbox, struct error *error);
};

extern const struct service_ops e2b_service, daytona_service;

struct service_call {
	const char *action; /* for errors, such as "create a sandbox" */
	const char *method; /* POST by default */
	const char *url;
	const char *const *headers;
	json_t *json; /* the body, which the call frees; or NULL to send @body */
	const GString *body;
	const char *content_type;
	http_sink *sink; /* takes a streamed reply, which then has no timeout */
	void *context;
	struct http_session *http_session;
	bool is_repeatable;            /* a brief outage is then retried */
	bool *may_have_acted;          /* set if a try failed that the service may have carried out */
	struct sockaddr_storage *peer; /* gets the address that was called; not with a sink */
};

/* Succeeds on any 2xx. With @reply, the body must be a JSON object or array, which the caller owns. */
int service_call(const struct remote_sandbox *sandbox, struct service_call call, json_t **reply,
		 struct error *error);

/* A multipart form with one file, whose path is also in @path_field unless that is NULL. */
int service_upload(const struct remote_sandbox *sandbox, const char *url, const char *path_field,
		   const char *file_field, const char *path, const GString *content, struct error *error);

/* The string @name of @reply, if it is safe in a URL or a header; or NULL. */
const char *reply_safe_string(const json_t *reply, const char *name);

void remote_sandbox_save_stderr(struct remote_sandbox *sandbox, const char *bytes, size_t size);

/* Fails because the far end has exited, quoting the last line of its stderr. */
int fail_process_ended(const struct remote_sandbox *sandbox, struct error *error);

/* Returns -1 if the sandbox's calls are cancelled meanwhile. */
int remote_sandbox_sleep(const struct remote_sandbox *sandbox, int64_t milliseconds, struct error *error);
