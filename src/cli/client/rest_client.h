/* A Sandlot server, as the management subcommands reach it. What it sends is checked before it is used. */
#pragma once

#include "cli/common/options.h"
#include "http/client.h"
#include "util/text.h"

#define SERVER_HELP                                                                                               \
	"The server is SANDLOT_URL, by default http://127.0.0.1:7420. The key is SANDLOT_API_KEY, or else that\n" \
	"of your own server on this machine.\n"

/* Starts zeroed. Once set up, any thread may send through it. */
struct rest_client {
	char *url;
	char *prefix; /* of every path: the chosen sandbox's own, or NULL */
	char *authorization;
	char *key_path; /* NULL if the key is SANDLOT_API_KEY */
	const char *ca_file;
};

int rest_client_open(struct rest_client *client, const struct options *options, struct error *error);
void rest_client_clear(struct rest_client *client);
#define cleanup_rest_client __attribute__((cleanup(rest_client_clear)))

/* Makes paths relative to the sandbox with this id, or else with this name. */
int rest_client_select(struct rest_client *client, const char *sandbox, struct error *error);

/* The same, and starts it if it is stopped or paused. */
int rest_client_select_and_start(struct rest_client *client, const char *sandbox, struct error *error);

/* @head, then @value escaped as a path segment or a query's value, then @tail. The caller frees it. */
char *escaped_path(const char *head, const char *value, const char *tail);

/*
 * Sends @request, whose `url` is a path, and returns the reply's JSON: null if it had none, or went to the
 * sink or to @on_event, which may be NULL. A reply that is not a success is an error of the matching kind.
 */
json_t *rest_client_send(const struct rest_client *client, struct http_request request,
			 http_event_handler *on_event, struct error *error);

/* Takes over @body, which may be NULL. */
json_t *rest_client_call(const struct rest_client *client, const char *method, const char *path, json_t *body,
			 struct error *error);

/* For a call whose reply is of no interest: releases it, and returns 0; or -1 for NULL. */
int discard_reply(json_t *reply);

/* "" unless the member is a string. */
const char *member_text(const json_t *object, const char *name);

/* The exact bytes of a member that has a twin in base64 whenever it is not UTF-8. */
GString *member_bytes(const json_t *object, const char *name, const char *base64_name);
