/* The subcommands' client for a Sandlot server's REST API. Check what the server sends before using it. */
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
	char *prefix; /* put before every path: the selected sandbox's path, or NULL */
	char *authorization;
	char *key_path; /* NULL if the key is SANDLOT_API_KEY */
	const char *ca_file;
};

int rest_client_open(struct rest_client *client, const struct options *options, struct error *error);
void rest_client_clear(struct rest_client *client);
#define cleanup_rest_client __attribute__((cleanup(rest_client_clear)))

/* Makes paths relative to the sandbox with this id, or else with this name. */
int rest_client_select(struct rest_client *client, const char *sandbox, struct error *error);

/* As rest_client_select, and starts the sandbox if it is stopped or paused. */
int rest_client_select_and_start(struct rest_client *client, const char *sandbox, struct error *error);

/* @head, then @value escaped as a path segment or a query's value, then @tail. The caller frees it. */
char *escaped_path(const char *head, const char *value, const char *tail);

/*
 * Sends @request, whose `url` is a path, and returns the reply's JSON. That is JSON's null if the reply was
 * empty, or went to the request's sink or to @on_event, which may be NULL. A status other than 2xx becomes an
 * error of the matching kind.
 */
json_t *rest_client_send(const struct rest_client *client, struct http_request request,
			 http_event_handler *on_event, struct error *error);

/* As rest_client_send, with a JSON @body, which it takes over and which may be NULL. */
json_t *rest_client_call(const struct rest_client *client, const char *method, const char *path, json_t *body,
			 struct error *error);

/* For a call whose reply is of no interest: releases it, and returns 0; or -1 for NULL. */
int discard_reply(json_t *reply);

/* "" unless the member is a string. */
const char *member_text(const json_t *object, const char *name);

/* The exact bytes of the member @name. The server adds the member @base64_name when they are not UTF-8. */
GString *member_bytes(const json_t *object, const char *name, const char *base64_name);
