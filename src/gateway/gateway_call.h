/*
 * A call to the gateway: one connection from a sandbox, which carries one request and its reply. It cannot
 * use http/server.h, because a proxy takes CONNECT and whole URLs as targets, and passes the rest of the
 * connection on unparsed.
 */
#pragma once

#include "gateway/gateway_client.h"

struct gateway_call {
	struct gateway_client *client; /* borrowed */
	int fd;
	char **lines; /* of the head; those after the first are headers */
	const char *method;
	const char *target;
	const char *version;
	bool replying;
	bool is_chunked;         /* a chunked reply that is cut short cannot pass for a whole one */
	bool may_have_sent_name; /* a name that the sandbox chose may have reached an index */
	bool has_found_name;     /* the index answered with a real package's page or file */
	bool met_outage;         /* an index that was asked is down */
	struct remedy remedy;    /* for the hint, should the request be refused with 403 */
};

/* Takes @fd, which must be non-blocking. */
struct gateway_call *gateway_call_new(struct gateway_client *client, int fd);
void gateway_call_free(struct gateway_call *call);

/* Reads the head and no more. False if it was refused or never came. */
bool gateway_call_read_head(struct gateway_call *call);

/* The value of @line if it is the header @name; else NULL. */
const char *header_value(const char *line, const char *name);

/* Each returns false if the sandbox has hung up or stalled. @size is negative when unknown. */
bool gateway_call_begin_reply(struct gateway_call *call, int status, const char *type, int64_t size);
bool gateway_call_write(const struct gateway_call *call, const void *data, size_t size);
bool gateway_call_end_reply(const struct gateway_call *call);

void gateway_call_reply(struct gateway_call *call, int status, const char *type, const char *body,
			size_t size);

/* Resets the connection, so that a part of a reply is not taken for the whole. */
void gateway_call_abort(struct gateway_call *call);

/* Replies with a sentence, which is also the run's hint. If a reply has begun, aborts it instead. */
void gateway_call_refuse(struct gateway_call *call, int status, const char *format, ...) printf_like(3);

/* Sends everything on any non-blocking socket, unless it stalls or @client is cancelled. */
bool socket_send_all(const struct gateway_client *client, int fd, const void *data, size_t size);
