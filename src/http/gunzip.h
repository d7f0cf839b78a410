/* A request's body as it was before any Content-Encoding: plain or gzip, read piece by piece. */
#pragma once

#include "http/http.h"

typedef struct gunzip gunzip_t;

/* NULL for any other encoding. Nothing bounds what a small body may grow to, so the caller must. */
struct gunzip *gunzip_new(struct http_call *call, struct error *error);
void gunzip_free(struct gunzip *body); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(gunzip_t, gunzip_free)

/* As http_body_next(). @reader is a `struct gunzip`, and untyped so that this is a multipart_source. */
ssize_t gunzip_next(void *reader, const void **data, struct error *error);
