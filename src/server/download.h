/* A sandbox's file as the body of a reply, for every door. */
#pragma once

#include "engine/box/box_view.h"
#include "http/http.h"

/* Streams the file, or the part of it that the request's Range names. */
int api_reply_file(struct http_call *call, const struct box_view *view, const char *path,
		   struct error *error);
