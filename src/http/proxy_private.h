/* What the two halves of the proxy share. */
#pragma once

#include "http/proxy.h"

bool proxy_is_websocket(const struct http_call *call);

/* Waits for @events on @fd, and returns those that came; 0 at the timeout; or -1 if the client leaves. */
int proxy_wait(const struct http_call *call, int fd, short events, int timeout_ms, struct error *error);

/* What @editor, which may be NULL, makes of a header. */
char *proxy_edit(const struct http_proxy *proxy, header_editor *editor, const struct http_field *field);

int proxy_pass_reply(struct http_call *call, const struct http_proxy *proxy, struct error *error);
