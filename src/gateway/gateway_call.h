/*
 * One connection from a sandbox, which carries one request. Not net/server.h: a proxy takes CONNECT and whole
 * URLs as targets, and passes the rest of the connection on unparsed.
 */
#pragma once

#include "gateway/gateway_client.h"

struct caller {
	struct gateway_client *lodger; /* borrowed */
	int fd;
	char **lines; /* of the head; those after the first are headers */
	const char *method;
	const char *target;
	const char *version;
	bool replying;
	bool is_chunked;         /* the reply is, so that one which is cut short cannot pass for whole */
	bool may_have_sent_name; /* to an index, which the sandbox chose */
	bool has_found_name;     /* and the index answered with a real package's page or file */
	bool met_outage;         /* an index that was asked is down */
	struct remedy remedy;    /* for the hint, should the request be refused with 403 */
};

/* Takes @fd, which must be non-blocking. */
struct caller *caller_new(struct gateway_client *lodger, int fd);
void caller_free(struct caller *caller);

/* Reads the head and no more. False if it was refused or never came. */
bool caller_read_head(struct caller *caller);

/* The value of @line if it is the header @name; else NULL. */
const char *header_value(const char *line, const char *name);

/* Each returns false if the caller has gone or stalled. @size is negative when unknown. */
bool caller_begin_reply(struct caller *caller, int status, const char *type, int64_t size);
bool caller_write(const struct caller *caller, const void *data, size_t size);
bool caller_end_reply(const struct caller *caller);

void caller_reply(struct caller *caller, int status, const char *type, const char *body, size_t size);

/* Resets the connection, so that a part of a reply is not taken for the whole. */
void caller_break_off(struct caller *caller);

/* Replies with a sentence, which is also the run's hint. If a reply has begun, breaks it off. */
void caller_refuse(struct caller *caller, int status, const char *format, ...) printf_like(3);

/* Sends everything on any non-blocking socket, unless it stalls or @lodger is cancelled. */
bool send_all(const struct gateway_client *lodger, int fd, const void *data, size_t size);
