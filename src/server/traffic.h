/* Counts of the requests that every door has answered. Any thread may call. */
#pragma once

#include "http/server.h"

struct traffic;

struct traffic *traffic_new(void);
void traffic_free(struct traffic *traffic); /* accepts NULL */

/* Counts and logs a request. It is the server's `on_request`, with the traffic as its context. */
void traffic_record(void *context, const struct http_record *record);

/* Appends the counts in Prometheus's text format. */
void traffic_print(struct traffic *traffic, GString *text);
