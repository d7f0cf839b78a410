/* Private to this folder: applying one layer, a tar with whiteouts, to an image's root. */
#pragma once

#include <archive.h>

#include "images/import/root.h"

typedef struct archive archive_reader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(archive_reader, archive_read_free)

/* A reader for every compression that images use, which runs no other program. It has no format yet. */
struct archive *archive_reader_new(void);

/* Applies the tar at @fd. Returns the SHA-256, in hex, of its decompressed bytes; or NULL. */
char *layer_apply(struct root *root, int fd, struct error *error);

/* Fails if @count is more layers than an image may have. */
int layers_check_count(size_t count, struct error *error);
